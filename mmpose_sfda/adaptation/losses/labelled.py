"""Supervision from the few target images that do have labels."""

from typing import Any

import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.losses.base import Loss, Step
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.engine.datasets import build_dataset
from mmpose_sfda.geometry.views import Keypoints, View


def drawn_from(dataset: Any, count: int, model: EstimatorWrapper) -> tuple[View, Keypoints]:
    """So many random crops of a labelled `dataset`, with their labels, on the model's device."""
    drawn = torch.randint(len(dataset), (count,)).tolist()
    batch = model.data_preprocessor(default_collate([dataset[i] for i in drawn]))
    return batch["view"], batch["keypoints"]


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
        return step.supervised_loss(*drawn_from(self.labelled, self.batch_size, step.model))
