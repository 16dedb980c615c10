# A mean teacher that labels an easy view, while its student learns from a hard one.
_base_ = ["mean_teacher.py"]

model = dict(
    min_crop_area=1.0,
    teacher_view=dict(_delete_=True, rotation=10, scale=(0.95, 1.1), flip=0.5),
    student_view=dict(_delete_=True, rotation=40, scale=(0.8, 1.3), flip=0.5, color=0.3, cutouts=2),
)
default_hooks = dict(mean_teacher=dict(batch_norm="frozen"))
optim_wrapper = dict(optimizer=dict(lr=1e-4))
train_dataloader = dict(dataset=dict(context=1.5))
