# Table 4: DDC in the discriminator's place. The weight is ours, and not tuned.
_base_ = ["../panoptic_campus.py"]

model = dict(domain_loss=dict(_delete_=True, type="DDCLoss", weight=0.01))
optim_wrapper = dict(transferable_ratio=1.0)
