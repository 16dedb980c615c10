"""Pictures for people."""

from mmpose_sfda.visualization.loaded_pixels import NativeBadCaseHook, NativeVisualizationHook
from mmpose_sfda.visualization.scenes import SceneVisualizationHook

__all__ = ["NativeBadCaseHook", "NativeVisualizationHook", "SceneVisualizationHook"]
