# The paper's source stage. A child config names the model and the data.
_base_ = ["../runtime.py"]

model = dict(
    type="SourceTrainer",
    min_crop_area=0.6,
    view=dict(
        rotation=60, shear=30, scale=(0.6, 1.3), shift=0.05, color=0.25, blur=0.8, noise=0.02
    ),
)

train_cfg = dict(max_iters=25000, val_interval=2500)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor", optimizer=dict(type="Adam", lr=2e-4)
)
param_scheduler = dict(type="RelativeStepLR", shares=[0.6, 0.8], gamma=0.1, by_epoch=False)

train_dataloader = dict(
    batch_size=32,
    num_workers=2,
    sampler=dict(type="StepSampler"),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="CropDataset", dataset=None),  # filled in from `train_dataset`
)
