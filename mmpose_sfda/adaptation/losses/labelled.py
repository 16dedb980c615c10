"""Supervision from the few target images that do have labels."""

from typing import Any

import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.losses.base import Loss, Step
from mmpose_sfda.engine.datasets import build_dataset


@MODELS.register_module()
class LabelledLoss(Loss):
    """The student also learns from a few labelled crops at each step.

    Args:
        dataset: A `CropDataset` or a `StoredCropDataset`, with labels.
        batch_size: How many of them a step draws.
    """

    def __init__(self, dataset: dict[str, Any], batch_size: int = 4, weight: float = 1.0) -> None:
        super().__init__(weight)
        self.dataset, self.batch_size = build_dataset(dataset), batch_size

    def forward(self, step: Step) -> Tensor:
        drawn = torch.randint(len(self.dataset), (self.batch_size,)).tolist()
        batch = step.model.data_preprocessor(default_collate([self.dataset[i] for i in drawn]))
        return step.supervised_loss(batch["view"], batch["keypoints"])
