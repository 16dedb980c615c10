"""What the scripts in `tools/` share."""

import atexit
import contextlib
import errno
import gc
import importlib
import runpy
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mmengine.config import DictAction

from mmpose_sfda.compat.configs import keeping_spaces_in_options
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.compat.loading import safe_loading
from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.config_errors import explaining_config_errors


@contextlib.contextmanager
def errors_in_one_line() -> Iterator[None]:
    """End the process with the message of an `InputError` or a full disk, and no traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        sys.exit(
            f"error: Cannot write {error.filename or 'the results'}: {error.strerror}. Earlier "
            "files are intact. Free some space, and continue any training with --resume."
        )


@contextlib.contextmanager
def as_command() -> Iterator[None]:
    """Around the work of a process that is one of our commands."""
    gc.freeze()  # so that no step searches the imported modules for garbage
    atexit.register(gc.unfreeze)  # or triton's bindings would report them as leaks
    with (
        errors_in_one_line(),
        explaining_config_errors(),
        safe_loading(),
        keeping_spaces_in_options(),
        on_device(None),
    ):
        yield


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` arguments, as MMPose's `--cfg-options` reads them."""
    parts = (pair.partition("=") for pair in pairs)
    return {key: DictAction._parse_iterable(value) for key, _, value in parts}


def run_plugin(path: str) -> None:
    """Import a user's Python file, which registers components or file formats."""
    file = Path(path).expanduser().absolute()
    if not file.is_file() or file.suffix != ".py":
        raise InputError(f"There is no Python file at {path}. Check --plugin.")
    sys.path.insert(0, str(file.parent))
    importlib.import_module(file.stem)


def run_mmpose_script(name: str) -> None:
    """Run `tools/<name>.py` of the installed MMPose, so that its flags are ours."""
    script = MMPOSE_FILES / "tools" / f"{name}.py"
    with as_command():
        runpy.run_path(str(script), run_name="__main__")
