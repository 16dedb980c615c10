# POST: SynAnimal to AnimalPose.
_base_ = ["../_base_/recipes/post.py", "../_base_/tasks/synanimal_animalpose.py"]

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/synanimal_animalpose_source",
    source_hint="Train it: python tools/train.py configs/maps/synanimal_animalpose_source.py",
    losses=dict(
        post=dict(
            prior="work_dirs/synanimal_animalpose_post_prior",
            prior_hint="Train it: python tools/train.py configs/comparators/synanimal_animalpose_post_prior.py",
        )
    ),
)
train_dataset = _base_.target
