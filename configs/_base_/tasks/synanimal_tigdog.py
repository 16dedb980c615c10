# The data and metric of SynAnimal's horses and tigers to TigDog's (Table IV).
_base_ = ["simple_baseline.py"]

dataset_type = "AnimalPoseDataset"  # tells MMPose's inferencer which detector suits the export
estimator = dict(head=dict(out_channels=18))
source = dict(_base_.tight, type="SynAnimal18Dataset")
target = dict(_base_.tight, type="TigDogDataset")

val_dataloader = test_dataloader = dict(dataset=dict(target, split="test", test_mode=True))
val_evaluator = test_evaluator = dict(
    groups=dict(
        Eye="eye", Chin="chin", Sld="shoulder", Hip="hip", Elb="elbow", Knee="knee", Hoof="hoof"
    ),
    species=dict(horse=4, tiger=6),
)
