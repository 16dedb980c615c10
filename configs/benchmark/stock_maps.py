# The benchmark's heatmap model in a config like MMPose's own, under the losses of MAPS: MMPose's
# loop, loader and pipeline, with the optimiser of `maps.py`. See docs/benchmarks.md.
_base_ = ["../examples/stock_maps.py"]

data = "{{$DATA:data}}"
load_from = f"{data}/source_model/model.pth"
model = dict(estimator=f"{data}/source_model/config.py")

crop = dict(type="TopdownAffine", input_size=(128, 128), use_udp=True)
buffy = dict(
    _delete_=True,
    data_root=f"{data}/buffy",
    data_prefix=dict(img="images/"),
    metainfo=dict(from_file=f"{data}/source_model/lsp14.py"),
)


def cut_at_128(pipeline: list) -> list:
    return [crop if step["type"] == crop["type"] else step for step in pipeline]


train_dataloader = dict(
    batch_size=16,
    num_workers=0,
    persistent_workers=False,
    dataset=dict(
        buffy,
        type="CocoBoxDataset",
        ann_file="unlabelled.json",
        pipeline=cut_at_128(_base_.train_pipeline),
    ),
)
test_dataloader = dict(
    num_workers=0,
    persistent_workers=False,
    dataset=dict(
        buffy,
        type="CocoDataset",
        ann_file="val.json",
        test_mode=True,
        pipeline=cut_at_128(_base_.val_pipeline),
    ),
)
del cut_at_128
test_evaluator = dict(_delete_=True, type="GroupPCK")
val_cfg = val_dataloader = val_evaluator = None
train_cfg = dict(max_epochs=3)
optim_wrapper = dict(optimizer=dict(lr=2e-4))
param_scheduler = [dict(type="MultiStepLR", milestones=[1], gamma=0.5)]
default_hooks = dict(checkpoint=dict(interval=3))
randomness = dict(seed=0)
