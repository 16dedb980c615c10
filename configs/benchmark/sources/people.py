# The demo's small model, for the rendered people of tools/benchmarks/multi_view.py.
_base_ = ["../../demo/source.py"]

dataset_type = "CocoDataset"
people = dict(metainfo=dict(from_file="{{fileDirname}}/people_keypoints.py"))

model = dict(estimator=dict(head=dict(out_channels=14)), view=dict(flip=0.5))
train_dataset = people
test_dataloader = dict(dataset=people)
train_cfg = dict(max_iters=2500)
