# Table 4: MMD in the discriminator's place. The weight is ours, and not tuned.
_base_ = ["../panoptic_shelf.py"]

model = dict(domain_loss=dict(_delete_=True, type="MMDLoss", weight=0.1))
optim_wrapper = dict(transferable_ratio=1.0)
