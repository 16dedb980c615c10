# The demo's adaptation: the votes alone, which need no download, and no flips. The rendered animals are
# lit from their left, so a mirror would swap the only sign of which leg is which.
# Only the look of the images changes, so the teacher keeps improving on its labels: hence six rounds.
_base_ = ["../_base_/recipes/votes.py", "animals.py"]

data_root = "work_dirs/demo/data/target"

model = dict(
    estimator=_base_.estimator,
    source_checkpoint="work_dirs/demo/source",
    source_hint="`mmpose-sfda demo` trains it.",
    mirror=False,
    losses=dict(consensus=dict(rounds=6)),
)
train_dataset = dict(_base_.folder, type="CocoBoxDataset", ann_file="unlabelled.json")
train_dataloader = dict(num_workers=0)
optim_wrapper = dict(optimizer=dict(lr=8e-4))
train_cfg = dict(max_iters=1000)
