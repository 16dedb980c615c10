# UDA-Animal: SynAnimal to AnimalPose.
_base_ = ["../_base_/recipes/uda_animal.py", "../_base_/tasks/synanimal_animalpose.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/synanimal_animalpose_source",
    source_hint="Train it: python tools/train.py configs/maps/synanimal_animalpose_source.py",
)
train_dataset = _base_.target
train_dataloader = dict(dataset=dict(source=_base_.source))
