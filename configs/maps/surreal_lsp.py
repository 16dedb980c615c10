# MAPS: SURREAL to LSP (Table II).
_base_ = ["../_base_/recipes/maps.py", "../_base_/tasks/surreal_lsp.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/surreal_lsp_source",
    source_hint="Train it: python tools/train.py configs/maps/surreal_lsp_source.py",
)
train_dataset = _base_.target
train_dataloader = dict(sampler=dict(shares=(0.1, 0.2, 0.3)))
