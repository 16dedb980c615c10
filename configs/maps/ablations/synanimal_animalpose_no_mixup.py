# Table V: consistency and the self-paced loss.
_base_ = ["../synanimal_animalpose.py"]

model = dict(losses=dict(mixup=None))
