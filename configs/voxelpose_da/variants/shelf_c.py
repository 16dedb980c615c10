# Variant (c): one discriminator and TransPar.
_base_ = ["../panoptic_shelf.py"]

model = dict(domain_loss=dict(num_discriminators=1))
