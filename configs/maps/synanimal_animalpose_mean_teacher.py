# The paper's "MT": the consistency loss alone.
_base_ = ["synanimal_animalpose.py"]

model = dict(losses=dict(mixup=None, self_paced=None))
