# CC-SSL: SynAnimal to TigDog.
_base_ = ["../_base_/recipes/cc_ssl.py", "../_base_/tasks/synanimal_tigdog.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/synanimal_tigdog_source",
    source_hint="Train it: python tools/train.py configs/maps/synanimal_tigdog_source.py",
    losses=dict(cc_ssl=dict(video=True)),
)
train_dataset = _base_.target
train_dataloader = dict(dataset=dict(source=_base_.source))
