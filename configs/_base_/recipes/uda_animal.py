# UDA-Animal. A child config names the source model, the target and the `source`.
_base_ = ["cc_ssl.py"]

model = dict(
    losses=dict(_delete_=True, uda_animal=dict(type="UDAAnimalLoss")),
    teacher_view=dict(_base_.model.student_view, _delete_=True),
)
default_hooks = dict(mean_teacher=dict(batch_norm="train", momentum=None))
train_cfg = dict(epochs=80)
optim_wrapper = dict(optimizer=dict(type="Adam"))
param_scheduler = dict(
    _delete_=True, type="LinearLR", start_factor=1.0, end_factor=0.235, by_epoch=False
)
