# Adapts your model to the boxes in a COCO file, with the default recipe:
#
#   python tools/train.py configs/examples/coco_boxes.py --cfg-options \
#       model.estimator=my_config.py model.source_checkpoint=my_model.pth \
#       train_dataset.ann_file=my_footage/boxes.json
#
# The keypoint layout and the crop come from the config that `model.estimator` names.
_base_ = ["../_base_/recipes/default.py"]

train_dataset = dict(
    type="CocoBoxDataset", ann_file="boxes.json", data_root=None, metainfo=None, pipeline=None
)
train_cfg = dict(max_iters=7500)
