# Table VI: consistency and the self-paced loss.
_base_ = ["../surreal_lsp.py"]

model = dict(losses=dict(mixup=None))
