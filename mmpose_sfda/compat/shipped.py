"""Where an installed MMPose keeps its `configs/` and `tools/`."""

from pathlib import Path

import mmpose

MMPOSE_FILES = Path(mmpose.__file__).parent / ".mim"
