"""Stand-ins for two compiled modules that MMPose imports and a plain install lacks."""

import importlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from torch import Tensor
from torchvision import ops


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
    return ops.nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores, iou_threshold)


def _roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *_: Tensor, **how: Any
) -> None:
    if how["pool_mode"] != 1:  # mmcv's number for the average
        _missing_op("roi_align with pool_mode='max'")()
    size = how["aligned_height"], how["aligned_width"]
    settings = how["spatial_scale"], how["sampling_ratio"], how["aligned"]
    output.copy_(ops.roi_align(features, rois, size, *settings))


def stand_in_for_mmcv_ops() -> bool:
    """Give mmcv-lite an `_ext` module. True if it was needed.

    torchvision does the two ops that detectors predict with. The others fail when called.
    """
    if importlib.util.find_spec("mmcv._ext") is not None:
        return False
    module = types.ModuleType("mmcv._ext")
    # With no loader in the spec, mmengine still reports that the ops are absent.
    module.__spec__ = importlib.machinery.ModuleSpec("mmcv._ext", loader=None)
    vars(module).update(__getattr__=_missing_op, nms=_nms, roi_align_forward=_roi_align_forward)
    sys.modules["mmcv._ext"] = module
    return True


def stand_in_for_coco_masks() -> bool:
    """Swap xtcocotools' numpy 1 binary for its twin in pycocotools. True if it was needed."""
    try:
        importlib.import_module("xtcocotools._mask")
    except (ImportError, ValueError):
        twin = importlib.import_module("pycocotools._mask")
        sys.modules["xtcocotools._mask"] = twin
        vars(importlib.import_module("xtcocotools"))["_mask"] = twin
        return True
    return False
