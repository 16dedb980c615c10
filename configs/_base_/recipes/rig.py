# What `mmpose-sfda rig train` runs: the fast 3D model, on simulated detections of a rig's cameras.
# It fills in the layout, the body's size, the calibration and the rig's own poses.
_base_ = ["../runtime.py"]

model = dict(type="RayPose", ray_net=dict(size=1800), detector=dict())
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=3e-3, betas=(0.9, 0.98), weight_decay=0.02),
    clip_grad=dict(max_norm=1.0, foreach=True),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.02, end=50, by_epoch=False),
    dict(type="CosineAnnealingLR", eta_min=0.0, by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=4)
default_hooks = dict(checkpoint=dict(count=10, max_keep_ckpts=1))

# The network sees each body alone, so a scene can hold a crowd. Its empty slots get false people.
train_dataloader = dict(
    batch_size=4,
    num_workers=0,
    sampler=dict(type="StepSampler"),
    collate_fn=dict(type="default_collate"),
    dataset=dict(
        type="SimulatedRigDataset", units="mm", up="z", people=32, fewest_people=26, apart=0
    ),
)
