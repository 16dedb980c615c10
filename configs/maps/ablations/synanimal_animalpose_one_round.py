# Table VII: only the first round's selection.
_base_ = ["../synanimal_animalpose.py"]

train_dataloader = dict(sampler=dict(rounds=1))
