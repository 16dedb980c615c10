# A small model on rendered scenes, with nothing to download. The target has another look and rig.
_base_ = ["../_base_/recipes/voxelpose_da.py"]

model = dict(
    layout="shelf14",
    preprocessor=dict(type="PoseDataPreprocessor", mean=[128] * 3, std=[64] * 3),
    backbone=dict(
        type="ResNet",
        depth=18,
        stem_channels=32,
        base_channels=32,
        num_stages=2,
        strides=(1, 2),
        dilations=(1, 1),
        out_indices=(1,),
    ),
    head=dict(
        type="HeatmapHead",
        in_channels=64,
        out_channels=14,
        deconv_out_channels=(32,),
        deconv_kernel_sizes=(4,),
    ),
    sigma=1.5,
    proposal_net=dict(channels=16, max_people=4, threshold=0.1),
    pose_net=dict(channels=16, bins=16),
    domain_loss=dict(in_channels=64, hidden_channels=64),
)

studio = dict(type="RenderedScenesDataset", look="studio", rig=dict(views=3))
field = dict(
    type="RenderedScenesDataset",
    look="field",
    rig=dict(views=4, radius=6000, height=2600, field_of_view=40, turn=50),
)
train_dataloader = dict(
    num_workers=0,
    dataset=dict(source=dict(studio, length=4000, seed=0), target=dict(field, length=2000, seed=1)),
)
val_dataloader = test_dataloader = dict(
    batch_size=8, num_workers=0, dataset=dict(field, length=200, seed=2)
)
train_cfg = dict(max_iters=2000, val_interval=1000)
param_scheduler = dict(type="RelativeStepLR", shares=[0.8], gamma=0.1, by_epoch=False)
