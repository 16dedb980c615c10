# The prior of POST for SynAnimal to AnimalPose, from the source's poses.
_base_ = ["../_base_/recipes/pose_prior.py", "../_base_/tasks/synanimal_animalpose.py"]

bones = [(0, 10), (1, 11), (10, 12), (11, 13)]  # eye to elbow, and front to back
bones += [(joint, joint - 4) for joint in range(13, 5, -1)]  # down the legs
model = dict(bones=bones)
train_dataset = _base_.source
val_cfg = val_dataloader = val_evaluator = test_cfg = test_dataloader = test_evaluator = None
