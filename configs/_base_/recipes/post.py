# POST at its authors' settings. A child config names the source model, the `prior` and the target.
_base_ = ["udape.py"]

model = dict(losses=dict(_delete_=True, post=dict(type="POSTLoss")))
train_dataloader = dict(dataset=dict(type="UnlabelledDataset"))
