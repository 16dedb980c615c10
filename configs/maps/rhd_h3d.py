# MAPS: RHD to H3D (Table I).
_base_ = ["../_base_/recipes/maps.py", "../_base_/tasks/rhd_h3d.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/rhd_h3d_source",
    source_hint="Train it: python tools/train.py configs/maps/rhd_h3d_source.py",
    losses=dict(consistency=dict(quantile=0.01)),
    teacher_view=dict(rotation=180),
    student_view=dict(rotation=180),
)
train_dataset = _base_.target
train_dataloader = dict(sampler=dict(shares=(0.25, 0.35, 0.45)))
