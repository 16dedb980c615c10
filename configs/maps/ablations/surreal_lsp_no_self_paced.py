# Table VI: consistency and mixup.
_base_ = ["../surreal_lsp.py"]

model = dict(losses=dict(self_paced=None))
