# A folder with images/, unlabelled.json (boxes) and val.json (labels, only ever reported).
# Each None is filled in from `data_root` or from the config that `model.estimator` names.
data_root = "data/target"

train_dataset = dict(
    type="CocoBoxDataset", ann_file="unlabelled.json", data_root=None, metainfo=None, pipeline=None
)
val_dataloader = dict(
    batch_size=32,
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    dataset=dict(
        type="CocoDataset",
        ann_file="val.json",
        data_prefix=dict(img="images/"),
        test_mode=True,
        data_root=None,
        metainfo=None,
        pipeline=None,
    ),
)
val_evaluator = dict(type="GroupPCK")
val_cfg = dict(type="ReportValLoop")

test_dataloader = val_dataloader
test_evaluator = val_evaluator
test_cfg = dict(type="ReportTestLoop")
