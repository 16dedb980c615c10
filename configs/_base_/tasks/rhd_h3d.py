# The data and metric of RHD to H3D (Table I).
_base_ = ["simple_baseline.py"]

dataset_type = "OneHand10KDataset"  # tells MMPose's inferencer which detector suits the export
estimator = dict(head=dict(out_channels=21))
source = dict(_base_.cropped, type="NativeRHDDataset")
target = dict(_base_.cropped, type="H3DDataset")

val_dataloader = test_dataloader = dict(dataset=dict(target, split="test", test_mode=True))
val_evaluator = test_evaluator = dict(
    groups=dict(MCP="1", PIP="2", DIP="3", Fin="4"), average_all=True
)
