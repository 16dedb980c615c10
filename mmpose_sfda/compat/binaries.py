"""Stand-ins for two compiled modules that MMPose imports and a plain install lacks."""

import importlib
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn


def _missing_op(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def op(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"This model needs mmcv's compiled op {name!r}, which mmcv-lite does not have. "
            "Replace mmcv-lite with a full build of mmcv 2.1."
        )

    return op


def stand_in_for_mmcv_ops() -> bool:
    """Give mmcv-lite an `_ext` module whose ops fail when called. True if it was needed."""
    if importlib.util.find_spec("mmcv._ext") is not None:
        return False
    module = types.ModuleType("mmcv._ext")
    # With no loader in the spec, mmengine still reports that the ops are absent.
    module.__spec__ = importlib.machinery.ModuleSpec("mmcv._ext", loader=None)
    vars(module)["__getattr__"] = _missing_op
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
