# Variant (b): the dropout ensemble.
_base_ = ["../panoptic_campus.py"]

optim_wrapper = dict(transferable_ratio=1.0)
