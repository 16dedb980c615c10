# What the benchmark's other source models share: stock MMPose, trained on DATA/lsp at 128 px,
# from the backbone of the benchmark's heatmap model.
_base_ = ["mmpose::_base_/default_runtime.py"]

data = "{{$DATA:data}}"
size = (128, 128)
weights = dict(type="Pretrained", checkpoint=f"{data}/source_model/model.pth", prefix="backbone.")
model = dict(
    type="TopdownPoseEstimator",
    data_preprocessor=dict(
        type="PoseDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(type="ResNet", depth=18, frozen_stages=2, init_cfg=weights),
    test_cfg=dict(flip_test=False),
)
lsp = dict(
    type="CocoDataset",
    data_root=f"{data}/lsp",
    data_prefix=dict(img="images/"),
    metainfo=dict(from_file=f"{data}/source_model/lsp14.py"),
)
start = [dict(type="LoadImage"), dict(type="GetBBoxCenterScale")]
crop, pack = dict(type="TopdownAffine", input_size=size), dict(type="PackPoseInputs")
augment = [
    *start,
    dict(type="RandomFlip"),
    dict(type="RandomHalfBody", min_total_keypoints=8),
    dict(type="RandomBBoxTransform", scale_factor=(0.75, 1.25), rotate_factor=30),
    crop,
]
train_dataloader = dict(
    batch_size=24, sampler=dict(type="InfiniteSampler"), dataset=dict(lsp, ann_file="train.json")
)
test_dataloader = dict(
    batch_size=32,
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    dataset=dict(lsp, ann_file="val.json", test_mode=True, pipeline=[*start, crop, pack]),
)
test_evaluator = dict(type="PCKAccuracy", thr=0.0625, norm_item="bbox")
val_cfg = None

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=60, by_epoch=False),
    dict(type="CosineAnnealingLR", eta_min=0.0, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=10**6, save_optimizer=False))
log_processor = dict(by_epoch=False)
randomness = dict(seed=0)
