# The full method on Faster VoxelPose's networks: Panoptic to Shelf.
_base_ = ["../panoptic_shelf.py"]

model = dict(network="faster")
