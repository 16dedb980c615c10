# Table VIII: only the first round's selection.
_base_ = ["../surreal_lsp.py"]

train_dataloader = dict(sampler=dict(rounds=1))
