"""A stand-in for mmcv's compiled ops, which MMPose imports and mmcv-lite lacks."""

import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from torch import Tensor


def _missing_op(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def op(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"This model needs mmcv's compiled op {name!r}, which mmcv-lite does not have. "
            "Replace mmcv-lite with a full build of mmcv 2.1."
        )

    return op


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    from torchvision import ops

    return ops.nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores, iou_threshold)


def _roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *_: Tensor, **how: Any
) -> None:
    from torchvision import ops

    if how["pool_mode"] != 1:  # mmcv's number for the average
        _missing_op("roi_align with pool_mode='max'")()
    size = how["aligned_height"], how["aligned_width"]
    settings = how["spatial_scale"], how["sampling_ratio"], how["aligned"]
    output.copy_(ops.roi_align(features, rois, size, *settings))


def deform_conv2d(
    features: Tensor,
    offsets: Tensor,
    weight: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    *_: Any,
) -> Tensor:
    """mmcv's function. torchvision reads the numbers of groups off the shapes."""
    from torchvision import ops

    return ops.deform_conv2d(features, offsets, weight, None, stride, padding, dilation)


def stand_in() -> None:
    """Give mmcv-lite an `_ext` module.

    torchvision does the two ops that detectors predict with. The others fail when called.
    """
    if importlib.util.find_spec("mmcv._ext") is not None:
        return
    module = types.ModuleType("mmcv._ext")
    # With no loader in the spec, mmengine still reports that the ops are absent.
    module.__spec__ = importlib.machinery.ModuleSpec("mmcv._ext", loader=None)
    vars(module).update(__getattr__=_missing_op, nms=_nms, roi_align_forward=_roi_align_forward)
    sys.modules["mmcv._ext"] = module
