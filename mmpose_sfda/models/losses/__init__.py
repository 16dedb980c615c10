"""Losses. Each takes the `Step` of a `TeacherStudent` and returns one number."""

from mmpose_sfda.models.losses.maps import (
    ConsistencyLoss,
    SelfMixupLoss,
    SelfPacedLoss,
    regression_loss,
)

__all__ = ["ConsistencyLoss", "SelfMixupLoss", "SelfPacedLoss", "regression_loss"]
