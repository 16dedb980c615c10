# Domain Adaptive VoxelPose, the full method: Panoptic to Shelf (Table 5).
_base_ = ["panoptic_campus.py"]

train_dataloader = dict(dataset=dict(target=dict(type="ShelfDataset")))
val_dataloader = test_dataloader = dict(dataset=dict(type="ShelfDataset"))
val_evaluator = test_evaluator = dict(head_rule="shelf")
