# Table VII: one round that keeps every sample.
_base_ = ["../synanimal_animalpose.py"]

train_dataloader = dict(sampler=dict(shares=(1.0,)))
