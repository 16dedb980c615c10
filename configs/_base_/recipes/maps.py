# MAPS at the paper's settings. A child config names the source model and the data.
_base_ = ["../runtime.py"]

model = dict(
    type="TeacherStudent",
    losses=dict(
        consistency=dict(type="ConsistencyLoss", weight=1.0, quantile=0.5),
        mixup=dict(type="SelfMixupLoss", weight=1.0, alpha=0.75),
        self_paced=dict(type="SelfPacedLoss", weight=1.0),
    ),
    min_crop_area=0.6,
    teacher_view=dict(rotation=60, shear=30, scale=(0.6, 1.3), shift=0.05, color=0.25),
    student_view=dict(rotation=60, shear=30, scale=(0.6, 1.3), shift=0.05, color=0.25),
)
default_hooks = dict(mean_teacher=dict(type="MeanTeacherHook", batch_norm="train"))

optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor", optimizer=dict(type="Adam", lr=2e-4)
)
param_scheduler = dict(type="RelativeStepLR", shares=[1 / 3], gamma=0.5, by_epoch=False)

train_dataloader = dict(
    batch_size=32,
    num_workers=2,
    sampler=dict(type="SelfPacedSampler", shares=(0.3, 0.4, 0.5)),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="UnlabelledDataset", dataset=None),  # filled in from `train_dataset`
)
