# One of MMPose's own configs, adapted with the default recipe.
_base_ = ["coco_boxes.py"]

model = dict(
    estimator="mmpose::body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py",
    source_checkpoint="https://download.openmmlab.com/mmpose/v1/body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192-04af38ce_20220923.pth",
)
train_dataset = dict(ann_file="data/target/boxes.json")
