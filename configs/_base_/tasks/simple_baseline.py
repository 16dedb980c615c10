# What the four tasks of the MAPS paper share: SimpleBaseline on ResNet-101, at 256 px.
data_root = "data"
split_root = None  # the published splits; see docs/data.md

codec = dict(type="MSRAHeatmap", input_size=(256, 256), heatmap_size=(64, 64), sigma=2)
estimator = dict(
    type="TopdownPoseEstimator",
    data_preprocessor=dict(
        type="PoseDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(
        type="ResNet",
        depth=101,
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet101"),
    ),
    head=dict(type="HeatmapHead", in_channels=2048, decoder=codec),
)

# Options for a data set whose boxes fit the body tightly, and for one whose boxes are the crop.
tight, cropped = [
    dict(
        data_root=None,
        split_root=None,
        pipeline=[
            dict(type="LoadImage"),
            dict(type="GetBBoxCenterScale", padding=padding),
            dict(type="TopdownAffine", input_size=(256, 256)),
            dict(type="PackPoseInputs"),
        ],
    )
    for padding in (1.25, 1.0)
]

val_dataloader = test_dataloader = dict(
    batch_size=32,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
)
val_evaluator = test_evaluator = dict(type="GroupPCK", heatmap_size=(64, 64))
val_cfg = dict(type="ReportValLoop")
test_cfg = dict(type="ReportTestLoop")
