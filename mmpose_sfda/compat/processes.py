"""A patch for training in several processes with no GPU."""

from typing import Any

import mmengine.dist.utils
import torch
from mmengine.device import get_device
from mmengine.model import MMDistributedDataParallel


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
