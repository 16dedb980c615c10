# A small prior for POST, from a folder of images with LSP's 14 joints.
_base_ = ["../_base_/recipes/pose_prior.py"]

bones = [(12, 13), (2, 12), (3, 12), (8, 12), (9, 12), (1, 2), (0, 1), (4, 3), (5, 4), (7, 8)]
bones += [(6, 7), (10, 9), (11, 10)]
model = dict(bones=bones, width=256)
train_dataset = dict(type="CocoDataset", ann_file="train.json", pipeline=[])
train_dataloader = dict(batch_size=256)
