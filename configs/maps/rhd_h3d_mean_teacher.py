# The paper's "MT": the consistency loss alone.
_base_ = ["rhd_h3d.py"]

model = dict(losses=dict(mixup=None, self_paced=None))
