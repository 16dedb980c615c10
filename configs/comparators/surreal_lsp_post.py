# POST: SURREAL to LSP.
_base_ = ["../_base_/recipes/post.py", "../_base_/tasks/surreal_lsp.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/surreal_lsp_source",
    source_hint="Train it: python tools/train.py configs/maps/surreal_lsp_source.py",
    losses=dict(
        post=dict(
            prior="work_dirs/surreal_lsp_post_prior",
            prior_hint="Train it: python tools/train.py configs/comparators/surreal_lsp_post_prior.py",
        )
    ),
)
train_dataset = _base_.target
