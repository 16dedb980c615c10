"""Where the networks run in bf16. Their last layers, decoding and geometry never do."""

import contextlib
import functools
from pathlib import Path

import torch
from torch import Tensor, nn

from mmpose_sfda.errors import check_choice


@functools.cache
def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bf16. Emulating it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    flags = Path("/proc/cpuinfo")
    return device.type == "cpu" and flags.exists() and "avx512_bf16" in flags.read_text()


class Precision:
    """`"bf16"`, `"fp32"`, or `"auto"`: bf16 where the hardware has it."""

    def __init__(self, name: str) -> None:
        check_choice("precision", name, ("auto", "bf16", "fp32"))
        self.name = name

    def on(self, device: torch.device) -> contextlib.AbstractContextManager:
        """A context in which networks on `device` run at this precision."""
        if self.name == "bf16" or (self.name == "auto" and has_bf16(device)):
            return torch.autocast(device.type, torch.bfloat16)
        return contextlib.nullcontext()


def _forward_in_fp32(layer: nn.Module, inputs: Tensor) -> Tensor:
    if inputs.dtype != torch.bfloat16:
        return type(layer).forward(layer, inputs)
    with torch.autocast(inputs.device.type, enabled=False):
        return type(layer).forward(layer, inputs.float())


def keep_last_layer_in_fp32(network: nn.Module) -> None:
    """bf16 has 8 bits of precision, too few to place a peak between two cells."""
    layers = [each for each in network.modules() if isinstance(each, nn.Conv2d | nn.Conv3d)]
    linear = [each for each in network.children() if isinstance(each, nn.Linear)]
    for layer in linear or layers[-1:]:  # SimCC ends in one linear layer for each axis
        layer.forward = functools.partial(_forward_in_fp32, layer)  # type: ignore[method-assign]
