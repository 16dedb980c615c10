"""Patches for work that spans processes: spawned data workers, and DDP with no GPU."""

import multiprocessing.spawn
from collections.abc import Callable
from typing import Any

import mmengine.dist.utils
import torch
from mmengine.device import get_device
from mmengine.model import MMDistributedDataParallel


def import_first_in_children(function: Callable[[], None]) -> None:
    """Make each spawned process import `function`'s package before anything of MMPose.

    A child unpickles its preparation data first, and a function is pickled by its name.
    """
    stock = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        return {**stock(name), "import_first": function}

    multiprocessing.spawn.get_preparation_data = get_preparation_data


def allow_ddp_on_cpu() -> None:
    """Without an accelerator, use gloo and keep mmengine from naming a CUDA device."""
    if get_device() != "cpu":
        return
    stock_init = MMDistributedDataParallel.__init__

    def init_ddp(self: MMDistributedDataParallel, *args: Any, **kwargs: Any) -> None:
        stock_init(self, *args, **{**kwargs, "device_ids": None})

    def init_group(backend: str, init_backend: str = "torch", **kwargs: Any) -> None:
        torch.distributed.init_process_group("gloo" if backend == "nccl" else backend, **kwargs)

    MMDistributedDataParallel.__init__ = init_ddp
    mmengine.dist.utils._init_dist_pytorch = init_group
