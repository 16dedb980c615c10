# examples/adversarial_topdown.py with the benchmark's small model, from LSP to Buffy.
_base_ = ["../examples/adversarial_topdown.py"]

data_root = "data"

codec = dict(type="UDPHeatmap", input_size=(128, 128), heatmap_size=(32, 32), sigma=1.5)
model = dict(
    backbone=dict(depth=18, init_cfg=None),
    head=dict(in_channels=512, out_channels=14, deconv_out_channels=(128, 128, 64), decoder=codec),
    train_cfg=dict(compute_acc=False),
    test_cfg=dict(flip_test=False),
    domain_loss=dict(in_channels=512),
)

load = [dict(type="LoadImage"), dict(type="GetBBoxCenterScale")]
flip = [dict(type="RandomFlip", direction="horizontal")]
jitter = [dict(type="RandomBBoxTransform", rotate_factor=30, scale_factor=(0.75, 1.25))]
crop = [dict(type="TopdownAffine", input_size=(128, 128), use_udp=True)]
half_body = [dict(type="RandomHalfBody")]
label = [dict(type="GenerateTarget", encoder=codec)]
pack = [dict(type="PackPoseInputs")]

# tools/benchmarks/domain_variants.py names the file of the keypoint layout.
folder = dict(data_root=None, metainfo=dict(from_file="data/source_model/lsp14.py"))
train_dataloader = dict(
    batch_size=12,
    num_workers=0,
    persistent_workers=False,
    sampler=dict(_delete_=True, type="StepSampler"),
    dataset=dict(
        source=dict(
            folder,
            ann_file="lsp/train.json",
            data_prefix=dict(img="lsp/images/"),
            pipeline=load + flip + half_body + jitter + crop + label + pack,
        ),
        target=dict(
            folder, ann_file="buffy/unlabelled.json", pipeline=load + flip + jitter + crop + pack
        ),
    ),
)
test_dataloader = dict(
    num_workers=0,
    persistent_workers=False,
    dataset=dict(
        folder,
        ann_file="buffy/val.json",
        data_prefix=dict(img="buffy/images/"),
        bbox_file=None,
        pipeline=load + crop + pack,
    ),
)
test_evaluator = dict(_delete_=True, type="GroupPCK")
test_cfg = dict(type="ReportTestLoop")
val_cfg = val_dataloader = val_evaluator = None

train_cfg = dict(_delete_=True, type="SeededTrainLoop", max_iters=150)
optim_wrapper = dict(
    constructor="FusedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.01),
)
param_scheduler = [dict(type="RelativeStepLR", shares=[0.8], gamma=0.1, by_epoch=False)]
default_hooks = dict(
    checkpoint=dict(_delete_=True, type="AtomicCheckpointHook", by_epoch=False, interval=500)
)
log_processor = dict(by_epoch=False)
