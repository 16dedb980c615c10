"""Pictures for people."""

from mmpose_sfda.visualization.scenes import SceneVisualizationHook

__all__ = ["SceneVisualizationHook"]
