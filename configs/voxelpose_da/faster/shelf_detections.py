# Tests Faster VoxelPose's released Shelf weights on its stored 2D detections.
_base_ = ["../shelf_detections.py"]

model = dict(network="faster")
