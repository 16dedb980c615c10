"""Supervision from the few target images that do have labels."""

from typing import TYPE_CHECKING, Any

import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import default_collate

from mmpose_sfda.engine.datasets import build_dataset
from mmpose_sfda.papers.maps.losses import regression_loss

if TYPE_CHECKING:
    from mmpose_sfda.adaptation.teacher_student import Step


@MODELS.register_module()
class LabelledLoss:
    """The student also learns from a few labelled crops at each step.

    Args:
        dataset: A `CropDataset` or a `StoredCropDataset`, with labels.
        batch_size: How many of them a step draws.
    """

    def __init__(self, dataset: dict[str, Any], batch_size: int = 4, weight: float = 1.0) -> None:
        self.dataset, self.batch_size, self.weight = build_dataset(dataset), batch_size, weight

    def __call__(self, step: Step) -> Tensor:
        drawn = torch.randint(len(self.dataset), (self.batch_size,)).tolist()
        batch = step.model.data_preprocessor(default_collate([self.dataset[i] for i in drawn]))
        view, labels = step.model.augment(batch["view"], batch["keypoints"])
        return regression_loss(step.model.adapter, step.student(view.images), labels).mean()
