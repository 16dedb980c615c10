# Many views vote for each label, a student learns them from hard views, and a guard judges it.
_base_ = ["../runtime.py"]

model = dict(
    type="TeacherStudent",
    losses=dict(consensus=dict(type="ConsensusLoss")),
    student_view=dict(
        rotation=40,
        scale=(0.85, 1.2),
        shift=0.03,
        flip=0.5,
        color=0.4,
        cutouts=2,
        plain=0.25,
        cubic=True,
    ),
)
default_hooks = dict(
    statistics=dict(type="StatisticsHook"),
    fine_tuning=dict(type="FineTuningHook"),
    mean_teacher=dict(type="MeanTeacherHook", batch_norm="frozen"),
    guard=dict(type="GuardHook"),
)

optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="Adam", lr=3e-4, betas=(0.9, 0.99)),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.03, end=30, by_epoch=False),
    dict(type="CosineAnnealingLR", eta_min=0.0, by_epoch=False),
]

train_cfg = dict(max_iters=3000)
train_dataloader = dict(
    batch_size=16,
    num_workers=2,
    sampler=dict(type="StepSampler"),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="UnlabelledDataset", dataset=None, context=1.5),  # from `train_dataset`
)
auto_scale_lr = dict(base_batch_size=16)
