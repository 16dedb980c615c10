# Regression with RLE.
_base_ = ["lsp.py"]

codec = dict(type="RegressionLabel", input_size=(128, 128))
model = dict(
    neck=dict(type="GlobalAveragePooling"),
    head=dict(
        type="RLEHead",
        in_channels=512,
        num_joints=14,
        loss=dict(type="RLELoss", use_target_weight=True),
        decoder=codec,
    ),
)
target = dict(type="GenerateTarget", encoder=codec)
train_dataloader = dict(dataset=dict(pipeline=[*_base_.augment, target, _base_.pack]))
train_cfg = dict(by_epoch=False, max_iters=500)
