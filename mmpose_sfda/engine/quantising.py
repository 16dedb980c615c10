"""Post-training quantisation of an OpenVINO model's convolutions to 8-bit integers.

Each input's channels are first brought to more equal ranges (SmoothQuant, Xiao et al., 2023).
Weights are rounded so that a kernel's errors cancel (SQuant, Guo et al., 2022), and the mean error
that is left goes into the bias (Nagel et al., 2019).
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.compat.openvino import import_openvino
from mmpose_sfda.engine.compiled import Compiled

# Depthwise convolutions are left out. They gain no time, and lose the most precision.
_CONVOLUTIONS = ("Convolution", "ConvolutionBackpropData")
_LAYERS = (*_CONVOLUTIONS, "GroupConvolution", "MatMul")
_LARGEST_WEIGHT = 63  # 7 bits: without VNNI, the sum of two products must fit in 16
_HEADROOM = 1.7  # for values beyond those of the calibration
_QUIETEST = 0.02  # a channel counts as having at least this share of the widest range


class _Range(NamedTuple):
    """The values that each channel of a tensor took."""

    low: Tensor
    high: Tensor
    mean: Tensor


def _weights(layer: Any) -> Tensor | None:
    """A 2D convolution's constant weights as (outputs, inputs, height, width)."""
    source = layer.input_value(1).get_node()
    if source.get_type_name() != "Constant" or source.data.ndim != 4:
        return None
    weights = torch.tensor(source.data)
    return weights if layer.get_type_name() == "Convolution" else weights.transpose(0, 1)


def _inner_convolutions(model: Any) -> dict[Any, list[Any]]:
    """Those worth quantising, by their input. A last layer needs its precision."""
    nodes = model.get_ordered_ops()
    feeding: set[Any] = set()  # those with a layer after them
    for node in reversed(nodes):
        if node in feeding or node.get_type_name() in _LAYERS:
            feeding.update(each.get_node() for each in node.input_values())
    found = defaultdict(list)
    for node in nodes:
        if node.get_type_name() in _CONVOLUTIONS and node in feeding:
            shape = node.get_input_partial_shape(0)
            if shape.is_static and len(shape) == 4 and np.prod(shape.to_shape()[2:]) > 1:
                found[node.input_value(0)].append(node)
    return found


def _ranges(model: Any, tensors: list[Any], images: Tensor) -> list[_Range]:
    openvino = import_openvino()
    ops, axes = openvino.opset13, np.array([2, 3])
    reductions = ops.reduce_min, ops.reduce_max, ops.reduce_mean
    outputs = [reduce(tensor, axes).output(0) for tensor in tensors for reduce in reductions]
    found = Compiled(openvino.Model(outputs, model.get_parameters()), len(images))(images)
    return [
        _Range(low.amin(dim=0), high.amax(dim=0), mean.mean(dim=0))
        for low, high, mean in zip(found[::3], found[1::3], found[2::3])
    ]


def rounded(weights: Tensor) -> Tensor:
    """(..., H, W) kernels as whole numbers, each with the sum nearest to its own.

    Neighbouring pixels are alike, so errors that cancel within a kernel hardly reach the output.
    """
    whole = weights.round()
    errors = (weights - whole).flatten(-2)
    missing = errors.sum(dim=-1, keepdim=True).round()
    # Those that came nearest to being rounded the other way are.
    ranks = (-errors * missing).argsort(dim=-1).argsort(dim=-1)
    return whole + (missing.sign() * (ranks < missing.abs())).view_as(whole)


def _constant(values: Any) -> Any:
    return import_openvino().opset13.constant(np.asarray(values, np.float32))


def _quantise_layer(layer: Any, weights: Tensor, mean: Tensor) -> None:
    """Give `layer` these `weights`, rounded. `mean` is that of each channel of its input."""
    ops, transposed = import_openvino().opset13, layer.get_type_name() != "Convolution"
    step = weights.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12) / _LARGEST_WEIGHT
    whole = rounded(weights / step).clamp(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
    bias = (weights - whole * step).sum(dim=(2, 3)) @ mean
    if transposed:  # an output pixel meets only a part of the kernel
        bias = bias / np.prod(layer.get_attributes()["strides"]).item()
        whole, step = whole.transpose(0, 1), step.transpose(0, 1)
    stored = ops.constant(whole.to(torch.int8).contiguous().numpy())
    restored = ops.multiply(ops.convert(stored, "f32"), _constant(step))
    layer.input(1).replace_source_output(restored.output(0))
    readers = layer.output(0).get_target_inputs()
    corrected = ops.add(layer, _constant(bias.view(1, -1, 1, 1)))
    for reader in readers:
        reader.replace_source_output(corrected.output(0))


def quantised(model: Any, images: Tensor) -> Any:
    """A copy of a model of `to_openvino` in int8, calibrated on (N, 3, H, W) `images`."""
    ops, model = import_openvino().opset13, model.clone()
    convolutions = _inner_convolutions(model)
    if not convolutions:
        return model
    for layers, seen in zip(convolutions.values(), _ranges(model, list(convolutions), images)):
        reach = torch.maximum(seen.high, -seen.low).clamp(min=1e-12)
        scales = (reach / reach.max()).clamp(min=_QUIETEST).sqrt()
        low = min(0.0, float((seen.low / scales).min()) * _HEADROOM)
        high = max(float((seen.high / scales).max()) * _HEADROOM, -low / 100, 1e-12)
        zero = np.ceil(255 * -low / (high - low))  # padding needs a level at exactly 0
        low, channels = -zero * high / (255 - zero), scales.view(1, -1, 1, 1)
        limits = map(_constant, (low * channels, high * channels, low, high))
        levels = ops.fake_quantize(layers[0].input_value(0), *limits, 256)
        for layer in layers:
            if (weights := _weights(layer)) is not None:
                layer.input(0).replace_source_output(levels.output(0))
                _quantise_layer(layer, weights * channels, seen.mean / scales)
    return model
