"""Metrics."""

from mmpose_sfda.evaluation.pck import GroupPCK

__all__ = ["GroupPCK"]
