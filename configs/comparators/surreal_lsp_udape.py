# UDAPE: SURREAL to LSP.
_base_ = ["../_base_/recipes/udape.py", "../_base_/tasks/surreal_lsp.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/surreal_lsp_source",
    source_hint="Train it: python tools/train.py configs/maps/surreal_lsp_source.py",
)
train_dataset = _base_.target
train_dataloader = dict(dataset=dict(source=_base_.source))
