# Tests a checkpoint of the other configs back on Panoptic (Table 7), or trains plain VoxelPose.
_base_ = ["variants/campus_baseline.py"]

model = dict(proposal_net=dict(threshold=0.3))
val_dataloader = test_dataloader = dict(dataset=dict(type="PanopticDataset", views=(3, 12, 23)))
val_evaluator = test_evaluator = dict(type="Pose3DAP", head_rule=None)
