"""mmengine picks its device once, at import. This lets a caller pick another."""

import contextlib
from collections.abc import Iterator

import torch
from mmengine.device import utils

from mmpose_sfda.errors import InputError


@contextlib.contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Within the block, mmengine uses the device `name`. None leaves its choice."""
    usable = ["cpu", *(f"cuda:{n}" for n in range(torch.cuda.device_count())), utils.DEVICE]
    if name is not None and name not in usable:
        raise InputError(f"There is no device {name}. Use {' or '.join(dict.fromkeys(usable))}.")
    kind, _, number = (name or utils.DEVICE).partition(":")
    before, utils.DEVICE = utils.DEVICE, kind
    try:
        with torch.cuda.device(int(number)) if number else contextlib.nullcontext():
            yield
    finally:
        utils.DEVICE = before
