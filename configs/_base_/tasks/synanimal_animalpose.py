# The data and metric of SynAnimal's hounds and sheep to AnimalPose's dogs and sheep (Table III).
_base_ = ["simple_baseline.py"]

dataset_type = "AnimalPoseDataset"  # tells MMPose's inferencer which detector suits the export
estimator = dict(head=dict(out_channels=14))
source = dict(_base_.tight, type="SynAnimal14Dataset")
target = dict(_base_.tight, type="NativeAnimalPoseDataset")

val_dataloader = test_dataloader = dict(dataset=dict(target, split="test", test_mode=True))
val_evaluator = test_evaluator = dict(
    groups=dict(Eye="eye", Hoof="hoof", Knee="knee", Elb="elbow"), species=dict(dog=1, sheep=3)
)
