# RegDA. A child config names the source model, the target and the `source`.
_base_ = ["udape.py"]

model = dict(
    losses=dict(_delete_=True, regda=dict(type="RegDALoss")),
    student_view=dict(_delete_=True, rotation=60, color=0.25, blur=0.8),
)
# It has no teacher, so the result is the student.
default_hooks = dict(mean_teacher=dict(batch_norm="student", momentum=0))
# The heads learn ten times as fast as the features. The main head's logits are ten times its output,
# so its own weights take a hundredth of that.
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=0.01, momentum=0.9, nesterov=True, weight_decay=1e-4),
    paramwise_cfg=dict(custom_keys=dict(adversary=dict(lr_mult=10), final_layer=dict(lr_mult=0.1))),
)
param_scheduler = dict(
    _delete_=True, type="LinearLR", start_factor=1.0, end_factor=0.5, by_epoch=False
)
