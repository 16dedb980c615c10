# The demo's small model, and the rendered data that `mmpose-sfda demo` writes.
data_root = "work_dirs/demo/data/source"
dataset_type = "AP10KDataset"

codec = dict(type="UDPHeatmap", input_size=(64, 64), heatmap_size=(16, 16), sigma=1.0)
estimator = dict(
    type="TopdownPoseEstimator",
    data_preprocessor=dict(type="PoseDataPreprocessor", mean=[128] * 3, std=[64] * 3),
    backbone=dict(
        type="ResNet",
        depth=18,
        stem_channels=32,
        base_channels=32,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
    ),
    head=dict(
        type="HeatmapHead",
        in_channels=128,
        out_channels=18,
        deconv_out_channels=(64, 64),
        deconv_kernel_sizes=(4, 4),
        decoder=codec,
    ),
)

folder = dict(
    type="CocoDataset",
    data_root=None,
    data_prefix=dict(img="images/"),
    metainfo=dict(from_file="{{fileDirname}}/keypoints.py"),
    pipeline=[
        dict(type="LoadImage"),
        dict(type="GetBBoxCenterScale"),
        dict(type="TopdownAffine", input_size=codec["input_size"], use_udp=True),
        dict(type="PackPoseInputs"),
    ],
)
test_dataloader = dict(
    batch_size=64,
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    dataset=dict(folder, ann_file="val.json", test_mode=True),
)
test_evaluator = dict(type="GroupPCK")
test_cfg = dict(type="ReportTestLoop")
