# Plain VoxelPose, which never sees the target.
_base_ = ["../panoptic_campus.py"]

model = dict(domain_loss=None)
train_dataloader = dict(dataset=dict(target=None))
optim_wrapper = dict(transferable_ratio=1.0)
