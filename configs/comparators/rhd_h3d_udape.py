# UDAPE: RHD to H3D.
_base_ = ["../_base_/recipes/udape.py", "../_base_/tasks/rhd_h3d.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/rhd_h3d_source",
    source_hint="Train it: python tools/train.py configs/maps/rhd_h3d_source.py",
    teacher_view=dict(rotation=180),
    student_view=dict(rotation=180),
)
train_dataset = _base_.target
train_dataloader = dict(dataset=dict(source=_base_.source))
