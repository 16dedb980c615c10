"""Metrics."""

from mmpose_sfda.evaluation.pck import GroupPCK
from mmpose_sfda.evaluation.poses3d import PCP3D, Pose3DAP

__all__ = ["PCP3D", "GroupPCK", "Pose3DAP"]
