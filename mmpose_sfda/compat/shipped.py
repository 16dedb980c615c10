"""Where an installed OpenMMLab package keeps its `configs/` and `tools/`."""

import importlib
from pathlib import Path


def files_of(package: str) -> Path:
    """That folder of `package`."""
    return Path(importlib.import_module(package).__path__[0], ".mim")


MMPOSE_FILES = files_of("mmpose")
