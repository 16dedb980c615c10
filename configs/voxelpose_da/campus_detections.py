# Tests VoxelPose's released Campus weights, which were trained on a coarser room than ours.
_base_ = ["shelf_detections.py"]

test_dataloader = dict(
    dataset=dict(
        type="CampusDataset",
        detections="pred_campus_maskrcnn_hrnet_coco.pkl",
        room=dict(bins=(80, 80, 20)),
    )
)
test_evaluator = dict(head_rule="campus")
