# The paper's full-size VoxelPose, trained with no label and no image: on heatmaps of synthetic
# poses, seen through Shelf's cameras. For your own rig, change `calibration`, `room` and the layout.
_base_ = ["./shelf_detections.py"]

# Voxels are bound to these cameras, so there is little need to practise with fewer.
model = dict(detector=dict(false_people=0.1, fewer_views=0.2))
# The released VoxelPose's rate. At 1e-3 the soft-argmax saturates within 100 steps, and learns slowly.
optim_wrapper = dict(
    _delete_=True, constructor="FusedOptimWrapperConstructor", optimizer=dict(type="Adam", lr=1e-4)
)
train_cfg = dict(_delete_=True, type="SeededTrainLoop", max_iters=20000)
train_dataloader = dict(
    _delete_=True,
    batch_size=2,
    num_workers=0,
    sampler=dict(type="StepSampler"),
    collate_fn=dict(type="default_collate"),
    dataset=dict(
        type="SimulatedRigDataset",
        data_root=None,
        calibration="Shelf/calibration_shelf.json",
        image_size=(1032, 776),
        layout="coco17",
        room=dict(size=(8000, 8000, 2000), bins=(80, 80, 20), center=(450, -320, 800)),
        poses=None,  # or a poses3d.json from `rig predict`, to learn from the rig's own poses too
    ),
)
