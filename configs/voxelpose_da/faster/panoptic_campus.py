# The full method on Faster VoxelPose's networks: Panoptic to Campus.
_base_ = ["../panoptic_campus.py"]

model = dict(network="faster")
