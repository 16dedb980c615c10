# POST's prior, at its authors' settings. A child config names the `bones` and the source's poses.
_base_ = ["../runtime.py"]

model = dict(type="PosePrior")
train_cfg = dict(max_iters=375000)
default_hooks = dict(logger=dict(interval=1000), checkpoint=dict(interval=10000))
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor", optimizer=dict(type="Adam", lr=3e-4)
)
auto_scale_lr = dict(base_batch_size=1024)
train_dataloader = dict(
    batch_size=1024,
    num_workers=0,
    sampler=dict(type="StepSampler"),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="KeypointsOnlyDataset", dataset=None),  # filled in from `train_dataset`
)
