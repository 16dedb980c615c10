# MAPS: SynAnimal's horses and tigers to TigDog's (Table IV).
_base_ = ["../_base_/recipes/maps.py", "../_base_/tasks/synanimal_tigdog.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/synanimal_tigdog_source",
    source_hint="Train it: python tools/train.py configs/maps/synanimal_tigdog_source.py",
)
train_dataset = _base_.target
train_dataloader = dict(sampler=dict(shares=(0.1, 0.15, 0.2)))
