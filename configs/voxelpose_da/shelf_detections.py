# Tests VoxelPose's released Shelf weights, which have no backbone, on its stored 2D detections.
_base_ = ["../_base_/recipes/voxelpose_da.py"]

data_root = "data"

model = dict(_delete_=True, type="VoxelPose", layout="coco17", proposal_net=dict(threshold=0.1))
test_dataloader = dict(
    dataset=dict(
        type="ShelfDataset",
        data_root=None,
        split="test",
        detections="pred_shelf_maskrcnn_hrnet_coco.pkl",
    )
)
test_evaluator = dict(head_rule="shelf")

train_cfg = train_dataloader = optim_wrapper = None
val_cfg = val_dataloader = val_evaluator = None
