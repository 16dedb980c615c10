# MAPS on the demo's data, with the milder views that its small source model was trained on.
_base_ = ["../_base_/recipes/maps.py", "animals.py"]

data_root = "work_dirs/demo/data/target"

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/demo/source",
    source_hint="`mmpose-sfda demo` trains it.",
    min_crop_area=0.8,
    teacher_view=dict(rotation=30, shear=10, scale=(0.75, 1.25)),
    student_view=dict(rotation=30, shear=10, scale=(0.75, 1.25)),
)
train_dataset = dict(_base_.folder, type="CocoBoxDataset", ann_file="unlabelled.json")
train_dataloader = dict(batch_size=16, num_workers=0)
train_cfg = dict(max_iters=600)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
