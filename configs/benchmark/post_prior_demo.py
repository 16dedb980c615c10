# A small prior for the demo's animals, which have TigDog's keypoints.
_base_ = ["../comparators/synanimal_tigdog_post_prior.py"]

model = dict(width=256)
train_dataset = dict(_delete_=True, type="CocoDataset", ann_file="train.json", pipeline=[])
train_dataloader = dict(batch_size=256)
