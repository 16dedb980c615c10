# UDAPE at its authors' settings. A child config names the source model, the target and the `source`.
_base_ = ["maps.py"]  # whose views and teacher are UDAPE's

model = dict(losses=dict(_delete_=True, udape=dict(type="UDAPELoss")))
train_cfg = dict(max_iters=15000)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
param_scheduler = dict(shares=[1 / 6, 2 / 3], gamma=0.1)
train_dataloader = dict(
    sampler=dict(_delete_=True, type="StepSampler"), dataset=dict(type="TargetWithSourceDataset")
)
