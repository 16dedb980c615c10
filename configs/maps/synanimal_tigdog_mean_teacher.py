# The paper's "MT": the consistency loss alone.
_base_ = ["synanimal_tigdog.py"]

model = dict(losses=dict(mixup=None, self_paced=None))
