"""Supervision from the few target images that do have labels."""

from typing import Any

import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.losses.base import Loss, Step, regression_loss
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.engine.datasets import build_dataset

# Harder than the default recipe's, since a handful of crops is soon learnt by heart.
_VIEW = RandomView(25, scale=(0.8, 1.25), shift=0.05, flip=0.5, color=0.4, cubic=True)


def labelled_loss(model: EstimatorWrapper, network: Any, dataset: Any, count: int) -> Tensor:
    """The mean error of `network` on random views of so many crops of a labelled `dataset`."""
    drawn = torch.randint(len(dataset), (count,)).tolist()
    batch = model.data_preprocessor(default_collate([dataset[i] for i in drawn]))
    view = model.allowed(_VIEW)(batch["view"], model.adapter.input_size)
    labels = view.to_view(batch["view"].restrict(batch["keypoints"]))
    return regression_loss(model.adapter, model.run(network, view.images), labels).mean()


@MODELS.register_module()
class LabelledLoss(Loss):
    """The student also learns from a few labelled crops at each step.

    Args:
        dataset: A `CropDataset` or a `StoredCropDataset`, with labels.
        batch_size: How many of them a step draws.
    """

    def __init__(self, dataset: dict[str, Any], batch_size: int = 4, weight: float = 1.0) -> None:
        super().__init__(weight)
        self.labelled, self.batch_size = build_dataset(dataset), batch_size

    def forward(self, step: Step) -> Tensor:
        return labelled_loss(step.model, step.student_network, self.labelled, self.batch_size)
