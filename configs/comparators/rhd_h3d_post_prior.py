# The prior of POST for RHD to H3D, from the source's poses.
_base_ = ["../_base_/recipes/pose_prior.py", "../_base_/tasks/rhd_h3d.py"]

bones = [(0 if joint % 4 == 1 else joint - 1, joint) for joint in range(1, 21)]
model = dict(bones=bones)
train_dataset = _base_.source
val_cfg = val_dataloader = val_evaluator = test_cfg = test_dataloader = test_evaluator = None
