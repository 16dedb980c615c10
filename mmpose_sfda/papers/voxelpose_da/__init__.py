"""VoxelPose (Tu et al., 2020), and its domain-adaptive form."""
