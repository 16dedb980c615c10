# Domain Adaptive VoxelPose, the full method. A child config names the networks and the data.
_base_ = ["../runtime.py"]

# The paper gives no K, d, lambda or ratio: these are ours.
model = dict(
    type="VoxelPoseDA",
    domain_loss=dict(
        type="DropoutDomainDiscriminator", num_discriminators=5, dropout=0.5, weight=0.1
    ),
)
optim_wrapper = dict(
    type="TransParOptimWrapper",
    transferable_ratio=0.7,
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.01),
)
auto_scale_lr = dict(base_batch_size=2)
default_hooks = dict(visualization=dict(type="SceneVisualizationHook"))

# Two source and two target frames: the paper's batch of 4.
train_dataloader = dict(
    batch_size=2,
    num_workers=2,
    sampler=dict(type="StepSampler"),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="DomainPairDataset"),
)
val_dataloader = test_dataloader = dict(
    batch_size=2,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    collate_fn=dict(type="default_collate"),
)
val_evaluator = test_evaluator = dict(type="PCP3D")
val_cfg = dict(type="ReportValLoop")
test_cfg = dict(type="ReportTestLoop")
