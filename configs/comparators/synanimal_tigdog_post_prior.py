# The prior of POST for SynAnimal to TigDog, from the source's poses.
_base_ = ["../_base_/recipes/pose_prior.py", "../_base_/tasks/synanimal_tigdog.py"]

bones = [(2, 0), (2, 1), (0, 12), (1, 13), (12, 7), (13, 7), (12, 14), (13, 15), (7, 16), (7, 17)]
bones += [(14, 8), (15, 9), (16, 10), (17, 11), (8, 3), (9, 4), (10, 5), (11, 6)]
model = dict(bones=bones)
train_dataset = _base_.source
val_cfg = val_dataloader = val_evaluator = test_cfg = test_dataloader = test_evaluator = None
