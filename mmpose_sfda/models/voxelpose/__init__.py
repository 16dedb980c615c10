"""VoxelPose (Tu et al., 2020), and its domain-adaptive form."""

from mmpose_sfda.models.voxelpose.model import VoxelPoseDA

__all__ = ["VoxelPoseDA"]
