"""BatchNorm folded into the convolution before it, for inference."""

import copy
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from mmcv.cnn import ConvModule
from mmpose.models.backbones.resnet import BasicBlock, Bottleneck, ResNet
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_weights

_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def _neighbours(module: Any) -> Iterator[tuple[str, str]]:
    """Names of children of which the second is known to take the first one's output alone."""
    if type(module).forward is nn.Sequential.forward:
        yield from zip(module._modules, list(module._modules)[1:])
    elif type(module) is ConvModule and module.order[:2] == ("conv", "norm"):
        yield "conv", module.norm_name or ""
    elif type(module) in (ResNet, BasicBlock, Bottleneck):
        yield from ((f"conv{n}", f"bn{n}") for n in (1, 2, 3))


def _copied[Module: nn.Module](network: Module) -> Module:
    """A deep copy. Most of its time would go to the dozen empty tables of hooks in each layer."""
    values = (value for module in network.modules() for value in vars(module).values())
    empty = (value for value in values if type(value) in (OrderedDict, dict, set) and not value)
    return copy.deepcopy(network, {id(value): type(value)() for value in empty})


def _fused(conv: Any, norm: Any) -> nn.Module:
    """A new layer, since `conv` may be shared between several norms."""
    fused, statistics = _copied(conv), (norm.running_mean, norm.running_var, norm.eps)
    fused.weight, fused.bias = fuse_conv_bn_weights(
        conv.weight, conv.bias, *statistics, norm.weight, norm.bias, conv.transposed
    )
    return fused


def folded(network: nn.Module) -> nn.Module:
    """A copy of `network` in eval mode, with fewer layers and the same outputs."""
    network = _copied(network)
    network.eval()
    for module in list(network.modules()):
        for first, second in list(_neighbours(module)):
            conv, norm = getattr(module, first, None), getattr(module, second, None)
            if not (isinstance(conv, _CONVOLUTIONS) and isinstance(norm, _BatchNorm)):
                continue
            if norm.track_running_stats and not (conv.transposed and conv.groups > 1):
                setattr(module, first, _fused(conv, norm))
                setattr(module, second, nn.Identity())
    return network.requires_grad_(False)
