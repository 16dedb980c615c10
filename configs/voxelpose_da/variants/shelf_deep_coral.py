# Table 4: Deep CORAL in the discriminator's place. The weight is ours, and not tuned.
_base_ = ["../panoptic_shelf.py"]

model = dict(domain_loss=dict(_delete_=True, type="DeepCORALLoss", weight=1.0))
optim_wrapper = dict(transferable_ratio=1.0)
