"""The optimiser's fused kernels, and a schedule that scales with the run."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.optim import DefaultOptimWrapperConstructor, MultiStepLR, OptimWrapper
from mmpose.registry import OPTIM_WRAPPER_CONSTRUCTORS, PARAM_SCHEDULERS
from torch import nn


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class FusedOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """Turns on the optimiser's fused kernel where torch has one.

    `--amp` changes nothing: the model chooses its precision, and bf16 needs no loss scaling.
    """

    def __call__(self, model: nn.Module) -> OptimWrapper:
        if self.optim_wrapper_cfg.get("type") == "AmpOptimWrapper":
            self.optim_wrapper_cfg["type"] = "OptimWrapper"
            self.optim_wrapper_cfg.pop("loss_scale", None)
        optimizer = getattr(torch.optim, str(self.optimizer_cfg["type"]), torch.optim.Optimizer)
        device = next(model.parameters()).device.type
        if "fused" in inspect.signature(optimizer).parameters and device in ("cuda", "cpu"):
            self.optimizer_cfg.setdefault("fused", True)
        return super().__call__(model)


@PARAM_SCHEDULERS.register_module()
class RelativeStepLR(MultiStepLR):
    """Multiplies the rate by `gamma` at each of the `shares` of the run. Set `by_epoch=False`."""

    def __init__(self, optimizer: Any, shares: Sequence[float], end: int, **options: Any) -> None:
        milestones = [max(1, round(share * end)) for share in shares]
        super().__init__(optimizer, milestones=milestones, end=end, **options)
