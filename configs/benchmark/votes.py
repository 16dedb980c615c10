# The real-image benchmark's run of this recipe; see docs/benchmarks.md.
_base_ = ["../_base_/recipes/votes.py", "../_base_/coco_folder.py"]

train_cfg = dict(minutes=5, val_interval=10**6)
train_dataloader = dict(num_workers=0)
