# Table 4: DAN in the discriminator's place. The weight is ours, and not tuned.
_base_ = ["../panoptic_campus.py"]

model = dict(domain_loss=dict(_delete_=True, type="DANLoss", weight=0.1))
optim_wrapper = dict(transferable_ratio=1.0)
