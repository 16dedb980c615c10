# How `mmpose-sfda adapt` trains a bottom-up or one-stage model. It fills in the model and the data.
_base_ = ["../runtime.py"]

optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.0),
    clip_grad=dict(max_norm=1.0),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, end=15, by_epoch=False),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(count=10, max_keep_ckpts=1))

train_dataloader = dict(
    batch_size=2,  # 8 on a GPU
    sampler=dict(type="StepSampler"),
    dataset=dict(type="WholeFrameDataset"),
)
