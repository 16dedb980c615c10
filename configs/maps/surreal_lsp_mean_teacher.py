# The paper's "MT": the consistency loss alone.
_base_ = ["surreal_lsp.py"]

model = dict(losses=dict(mixup=None, self_paced=None))
