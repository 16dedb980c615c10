# POST on a folder of images, as tools/benchmarks/comparators.py runs it.
_base_ = ["../_base_/recipes/post.py", "../_base_/coco_folder.py"]

train_dataloader = dict(batch_size=16, num_workers=0)
