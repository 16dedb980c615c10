# The baseline that learns nothing: BatchNorm takes the statistics of the target's plain crops.
_base_ = ["mean_teacher.py"]

model = dict(min_crop_area=1.0, teacher_view=dict(_delete_=True), student_view=dict(_delete_=True))
optim_wrapper = dict(optimizer=dict(lr=0.0))
train_cfg = dict(minutes=None, max_iters=60)
