# Table V: consistency and mixup.
_base_ = ["../synanimal_animalpose.py"]

model = dict(losses=dict(self_paced=None))
