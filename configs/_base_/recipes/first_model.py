# How `mmpose-sfda train` makes a first model. It fills in the backbone, the sizes and the data.
_base_ = ["../runtime.py"]

model = dict(
    type="FirstModelTrainer",
    view=dict(color=0.3, blur=0.8, noise=0.02),
    estimator=dict(
        type="TopdownPoseEstimator",
        data_preprocessor=dict(
            type="PoseDataPreprocessor",
            mean=[123.675, 116.28, 103.53],
            std=[58.395, 57.12, 57.375],
            bgr_to_rgb=True,
        ),
        backbone=dict(frozen_stages=1),
        # The early stages say where a keypoint is, and the late ones which it is.
        neck=dict(type="FeatureMapProcessor", concat=True),
        head=dict(
            type="HeatmapHead",
            deconv_out_channels=None,
            conv_out_channels=(64, 64),
            conv_kernel_sizes=(1, 3),
            loss=dict(type="KeypointMSELoss", use_target_weight=True),
            decoder=dict(type="UDPHeatmap", sigma=1.5, blur_kernel_size=7),
        ),
    ),
)

optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=2e-3, betas=(0.9, 0.99), weight_decay=0.01),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, end=15, by_epoch=False),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, by_epoch=False),
]
default_hooks = dict(checkpoint=dict(count=6, max_keep_ckpts=1))

train_dataloader = dict(
    batch_size=4,
    sampler=dict(type="StepSampler"),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="LabelledFrameDataset"),
)
