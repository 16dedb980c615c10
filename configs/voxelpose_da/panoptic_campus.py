# Domain Adaptive VoxelPose, the full method: Panoptic to Campus (Table 2).
_base_ = ["../_base_/recipes/voxelpose_da.py"]

data_root = "data"

model = dict(
    layout="panoptic15",
    preprocessor=dict(
        type="PoseDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
    ),
    backbone=dict(type="ResNet", depth=50),
    head=dict(type="HeatmapHead", in_channels=2048, out_channels=15),
    pose2d_checkpoint="https://download.openmmlab.com/mmpose/v1/body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192-04af38ce_20220923.pth",
    proposal_net=dict(threshold=0.1),
    domain_loss=dict(in_channels=2048),
)

train_dataloader = dict(
    dataset=dict(
        source=dict(type="PanopticDataset", data_root=None, views=(3, 12, 23)),
        target=dict(type="CampusDataset", data_root=None),
    )
)
val_dataloader = test_dataloader = dict(
    dataset=dict(type="CampusDataset", data_root=None, split="test")
)
val_evaluator = test_evaluator = dict(head_rule="campus")
train_cfg = dict(max_iters=None, epochs=20, val_interval=5000)
