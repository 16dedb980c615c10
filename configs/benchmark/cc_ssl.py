# CC-SSL on a folder of images, as tools/benchmarks/comparators.py runs it.
_base_ = ["../_base_/recipes/cc_ssl.py", "../_base_/coco_folder.py", "source_images.py"]

train_dataloader = dict(batch_size=16, num_workers=0, dataset=dict(source=_base_.source))
