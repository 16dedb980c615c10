"""Runs MMPose's own `train.py` and `test.py`, so that their flags are ours."""

import runpy
import sys
from pathlib import Path

import mmpose

from mmpose_sfda.errors import InputError


def run_mmpose_script(name: str) -> None:
    """Run `tools/<name>.py` of the installed MMPose on this process's arguments."""
    script = Path(mmpose.__file__).parent / ".mim" / "tools" / f"{name}.py"
    try:
        runpy.run_path(str(script), run_name="__main__")
    except InputError as error:
        sys.exit(f"error: {error}")
