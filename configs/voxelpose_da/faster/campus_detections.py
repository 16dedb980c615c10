# Tests Faster VoxelPose's released Campus weights on its stored 2D detections.
_base_ = ["../campus_detections.py"]

model = dict(network="faster", sigma=4, proposal_net=dict(max_people=5))
