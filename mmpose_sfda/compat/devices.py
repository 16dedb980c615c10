"""mmengine picks its device once, at import. This lets a caller pick another."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import torch
from mmengine.device import utils

from mmpose_sfda.errors import InputError

_asked_for: ContextVar[str | None] = ContextVar("asked_for", default=None)


@contextlib.contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Within the block, mmengine uses the device `name`: "cpu", "cuda:N" or "mps".

    None keeps the device of an enclosing block, or else mmengine's choice. Apple's MPS is untried,
    so where mmengine would choose that, None means the CPU.
    """
    usable = ["cpu", *(f"cuda:{n}" for n in range(torch.cuda.device_count())), utils.DEVICE]
    usable += ["mps"] if torch.backends.mps.is_available() else []
    if name is not None and name not in usable:
        raise InputError(f"There is no device {name}. Use {' or '.join(dict.fromkeys(usable))}.")
    name = name or _asked_for.get()
    kind, _, number = (name or utils.DEVICE.replace("mps", "cpu")).partition(":")
    before, utils.DEVICE = utils.DEVICE, kind
    try:
        with (
            _asked_for.set(name),
            torch.cuda.device(int(number)) if number else contextlib.nullcontext(),
        ):
            yield
    finally:
        utils.DEVICE = before
