# The prior of POST for SURREAL to LSP, from the source's poses.
_base_ = ["../_base_/recipes/pose_prior.py", "../_base_/tasks/surreal_lsp.py"]

bones = [(8, 9), (2, 8), (3, 8), (12, 8), (13, 8), (1, 2), (0, 1), (4, 3), (5, 4), (11, 12)]
bones += [(10, 11), (14, 13), (15, 14)]
model = dict(bones=bones)
train_dataset = _base_.source
val_cfg = val_dataloader = val_evaluator = test_cfg = test_dataloader = test_evaluator = None
