# Variant (b): the dropout ensemble.
_base_ = ["../panoptic_shelf.py"]

optim_wrapper = dict(transferable_ratio=1.0)
