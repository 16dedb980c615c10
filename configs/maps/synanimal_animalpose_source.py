# The source stage. It validates on the source; tools/test.py gives the paper's "Source only".
_base_ = ["../_base_/recipes/source.py", "../_base_/tasks/synanimal_animalpose.py"]

model = dict(estimator=_base_.estimator)
train_dataset = _base_.source
val_dataloader = dict(dataset=dict(type="SynAnimal14Dataset"))
