# The paper's baseline: the consistency loss alone.
_base_ = ["maps.py"]

model = dict(losses=dict(mixup=None, self_paced=None))
