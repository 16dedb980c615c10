# The demo's source stage.
_base_ = ["../_base_/recipes/source.py", "animals.py"]

model = dict(
    estimator=_base_.estimator,
    min_crop_area=0.8,
    view=dict(rotation=30, shear=10, scale=(0.75, 1.25), blur=0.0, noise=0.0),
)
train_dataset = dict(_base_.folder, ann_file="train.json")
train_dataloader = dict(num_workers=0)
train_cfg = dict(max_iters=1200)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
param_scheduler = dict(shares=[0.85])
