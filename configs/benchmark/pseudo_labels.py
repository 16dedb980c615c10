# The baseline of DeepLabCut's video adaptation: one round of pseudo labels, with frozen BatchNorm.
_base_ = ["maps.py"]

model = dict(
    losses=dict(consistency=None, mixup=None, self_paced=dict(threshold=0.1)),
    min_crop_area=1.0,
    student_view=dict(
        _delete_=True, rotation=30, scale=(0.75, 1.25), flip=0.5, color=0.25, cubic=True
    ),
)
default_hooks = dict(mean_teacher=dict(batch_norm="frozen"))
optim_wrapper = dict(optimizer=dict(lr=1e-4))
train_dataloader = dict(sampler=dict(shares=(1.0,)), dataset=dict(context=1.5))
