"""The loss of the default recipe."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from mmpose.registry import MODELS
from torch import Tensor

from mmpose_sfda.adaptation.voting import Voting
from mmpose_sfda.papers.maps.losses import regression_loss

if TYPE_CHECKING:
    from mmpose_sfda.adaptation.teacher_student import Step


@MODELS.register_module()
@dataclass
class ConsensusLoss:
    """From one view, the student must find what many of the source model's views agree on.

    Args:
        weight: 0 switches the loss, and with it the voting, off.
        voting: The fields of a `Voting`.
        floor: A label counts from this share of the best keypoint's typical score on. So a
            keypoint that the footage does not show is never taught.
        turning: Whether crops get quarter turns, as often as bodies in the footage lie at an
            unusual angle. The sure labels of upright ones then teach those angles too.
        rig: The file of a `RigClips`. If given, the cameras' labels are triangulated, and each
            crop learns the reprojection.
        rig_floor: The `floor` of a reprojection. It is higher, since two wrong views can agree.
    """

    weight: float = 1.0
    voting: dict[str, Any] = field(default_factory=dict)
    floor: float = 0.25
    turning: bool = True
    rig: str | None = None
    rig_floor: float = 0.55

    def __post_init__(self) -> None:
        self.vote = Voting(**self.voting)

    def taught(self, scores: Tensor, floor: float | None = None) -> Tensor:
        """Which of the (N, K) labels of all the crops count."""
        return scores > (self.floor if floor is None else floor) * scores.median(dim=0).values.max()

    def __call__(self, step: Step) -> Tensor:
        crops, labels = step.target["view"], step.target["keypoints"]
        draw = torch.rand_like(crops.scale)
        turned = draw < step.target.get("turned", 0) * self.turning
        turn = 90 * torch.randint_like(draw, 1, 4) * turned
        view, labels = step.model.augment(crops, labels, turn)
        return regression_loss(step.model.adapter, step.student(view.images), labels).mean()
