"""The loss of the default recipe."""

from collections.abc import Sequence
from typing import Any

import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.labelling import Labelling
from mmpose_sfda.adaptation.losses.base import Loss, Step
from mmpose_sfda.adaptation.rounds import MendingRounds
from mmpose_sfda.errors import InputError


@MODELS.register_module()
class ConsensusLoss(Loss):
    """From one view, the student must find the labels that a labelling pipeline made beforehand.

    Args:
        weight: 0 switches the loss, and with it the labelling, off.
        voting: The fields of the default labeller, `Voting`.
        labeller: The config of another labeller.
        floor: A label counts from this share of the best keypoint's typical score on. So a
            keypoint that the footage does not show is never learnt.
        refiners: The configs of refiners, which run in this order.
        turning: Whether crops get quarter turns, as often as bodies in the footage lie at an
            unusual angle. The sure labels of upright ones then teach those angles too.
        rounds: After each of these equal parts of the run, the teacher mends the labels.
        corrections: Whether the labels may be made with filtered crops, and with the footage's
            statistics in the early BatchNorm layers, where that makes the teacher surer.
    """

    def __init__(
        self,
        weight: float = 1.0,
        voting: dict[str, Any] | None = None,
        labeller: dict[str, Any] | None = None,
        floor: float = 0.25,
        refiners: Sequence[dict[str, Any]] = (),
        turning: bool = True,
        rounds: int = 1,
        corrections: bool = False,
    ) -> None:
        super().__init__(weight)
        if voting and labeller:
            raise InputError("`voting` is for the default labeller. Remove it, or `labeller`.")
        if rounds < 1:
            raise InputError(f"`rounds` must be at least 1, not {rounds}.")
        self.round_count, self.corrections = rounds, corrections
        self.labelling = Labelling(labeller or dict(voting or {}, type="Voting"), floor, refiners)
        self.mirror, self.turning = self.labelling.labeller.mirror, turning

    def rounds(self, loader: DataLoader) -> MendingRounds:
        return MendingRounds(self.labelling, self.round_count, self.corrections)

    def forward(self, step: Step) -> Tensor:
        crops, labels = step.target["view"], step.target["keypoints"]
        draw = torch.rand_like(crops.scale)
        turned = draw < step.target.get("turned", 0) * self.turning
        return step.supervised_loss(crops, labels, 90 * torch.randint_like(draw, 1, 4) * turned)
