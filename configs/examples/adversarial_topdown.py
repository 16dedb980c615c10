# An ordinary MMPose config, with the dropout discriminators and TransPar added.
_base_ = ["mmpose::body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py"]
custom_imports = dict(imports=["mmpose_sfda"])

# MMPose's heatmap loss is small, so the domain loss gets a hundredth of its default weight.
model = dict(
    type="DomainAdaptiveTopdown",
    domain_loss=dict(type="DropoutDomainDiscriminator", in_channels=2048, weight=1e-3),
)
optim_wrapper = dict(type="TransParOptimWrapper", transferable_ratio=0.7)

# The target's boxes go through the source's pipeline, less the steps that need labels.
target = dict(
    type="CocoBoxDataset",
    ann_file="data/target/boxes.json",
    metainfo=dict(from_file="configs/_base_/datasets/coco.py"),
    pipeline=[
        s for s in _base_.train_pipeline if s["type"] not in ("RandomHalfBody", "GenerateTarget")
    ],
)
train_dataloader = dict(
    collate_fn=dict(type="collate_domains"),
    dataset=dict(
        _delete_=True,
        type="DomainPairDataset",
        source=_base_.train_dataloader.dataset,
        target=target,
    ),
)
