# MAPS: SynAnimal's hounds and sheep to AnimalPose's dogs and sheep (Table III).
_base_ = ["../_base_/recipes/maps.py", "../_base_/tasks/synanimal_animalpose.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/synanimal_animalpose_source",
    source_hint="Train it: python tools/train.py configs/maps/synanimal_animalpose_source.py",
)
train_dataset = _base_.target
train_dataloader = dict(sampler=dict(shares=(0.3, 0.4, 0.5)))
