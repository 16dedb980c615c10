# The data and metric of SURREAL to LSP (Table II).
_base_ = ["simple_baseline.py"]

dataset_type = "MpiiDataset"  # tells MMPose's inferencer which detector suits the export
estimator = dict(head=dict(out_channels=16))
source = dict(_base_.cropped, type="SURREALDataset")
target = dict(_base_.cropped, type="LSPDataset")

val_dataloader = test_dataloader = dict(dataset=dict(target, split="test", test_mode=True))
val_evaluator = test_evaluator = dict(
    groups=dict(Sld="shoulder", Elb="elbow", Wrist="wrist", Hip="hip", Knee="knee", Ankle="ankle")
)
