# Table VIII: one round that keeps every sample.
_base_ = ["../surreal_lsp.py"]

train_dataloader = dict(sampler=dict(shares=(1.0,)))
