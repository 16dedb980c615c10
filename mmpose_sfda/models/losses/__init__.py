"""Losses. Each takes the `Step` of a `TeacherStudent` and returns one number."""

from mmpose_sfda.models.losses.consensus import ConsensusLoss
from mmpose_sfda.models.losses.labelled import LabelledLoss
from mmpose_sfda.models.losses.maps import (
    ConsistencyLoss,
    SelfMixupLoss,
    SelfPacedLoss,
    regression_loss,
)

__all__ = [
    "ConsensusLoss",
    "ConsistencyLoss",
    "LabelledLoss",
    "SelfMixupLoss",
    "SelfPacedLoss",
    "regression_loss",
]
