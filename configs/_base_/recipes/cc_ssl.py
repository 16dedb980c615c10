# CC-SSL. A child config names the source model, the target and the `source`.
_base_ = ["udape.py"]

model = dict(
    losses=dict(_delete_=True, cc_ssl=dict(type="CCSSLLoss")),
    min_crop_area=1.0,
    student_view=dict(_delete_=True, rotation=52, scale=(0.75, 1.25), flip=0.5, color=0.2),
)
# It has no teacher, so the result is the student.
default_hooks = dict(mean_teacher=dict(batch_norm="student", momentum=0))
train_cfg = dict(max_iters=None, epochs=60)
optim_wrapper = dict(optimizer=dict(type="RMSprop", lr=2.5e-4))
param_scheduler = dict(shares=[])
train_dataloader = dict(batch_size=6)
auto_scale_lr = dict(base_batch_size=6)
