# Variant (a): one discriminator.
_base_ = ["../panoptic_shelf.py"]

model = dict(domain_loss=dict(num_discriminators=1))
optim_wrapper = dict(transferable_ratio=1.0)
