"""Loads mmengine's checkpoints without running code from them.

torch refuses them, for their log history and numpy arrays. It gets a short list of allowed names.
"""

import collections
import os
import re
import stat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer

from mmpose_sfda.compat import pickles
from mmpose_sfda.compat.downloads import downloaded
from mmpose_sfda.compat.protocols import safely_readable
from mmpose_sfda.compat.stand_ins import STAND_INS
from mmpose_sfda.errors import InputError, check_version

FORMAT_VERSION = 2  # of our own, in `meta.mmpose_sfda_format`
_STATISTICS = ("min", "max", "mean", "current")


def _history_statistic(owner: Any, name: str) -> Any:
    """Stands in for `getattr`, through which a HistoryBuffer pickles its methods."""
    if owner is not HistoryBuffer or name not in _STATISTICS:
        raise pickles.refusal(f"getattr({name})")
    return getattr(owner, name)


_ALLOWED: dict[str, Any] = {
    **pickles.PLAIN_DATA,
    **STAND_INS,
    "builtins.getattr": _history_statistic,
    "collections.Counter": collections.Counter,
    "mmengine.logging.history_buffer.HistoryBuffer": HistoryBuffer,
    **{  # how protocol 4 names those methods
        f"mmengine.logging.history_buffer.HistoryBuffer.{name}": getattr(HistoryBuffer, name)
        for name in _STATISTICS
    },
}


def _is_torchscript(path: Path) -> bool:
    with path.open("rb") as file:
        return torch.serialization._is_zipfile(file) and torch.serialization._is_torchscript_zip(
            torch._C.PyTorchFileReader(file)
        )


def _load(path: Path, map_location: Any) -> Any:
    if _is_torchscript(path):
        raise pickles.refusal("TorchScript")
    names = [(value, name) for name, value in _ALLOWED.items()]
    # These get their state, but no file can call them: a name in a pickle has a dot.
    stateful = {np.ndarray, *(type(np.dtype(code)) for code in "?bhilqBHILQefdSU")}
    names += [(kind, f"unnamed {number}") for number, kind in enumerate(stateful)]
    others = torch.serialization.get_safe_globals()  # which leaving the block must not remove
    with torch.serialization.safe_globals([name for name in names if name not in others]):
        return torch.load(safely_readable(path), map_location, weights_only=True)


def is_readable_file(path: Path) -> bool:
    """Whether `path` is a file. One that this user may not read, or reach, is an `InputError`."""
    try:
        if stat.S_ISREG(path.stat().st_mode):
            path.open("rb").close()
            return True
    except PermissionError as error:
        raise InputError(
            f"Cannot read {path}: permission denied. Give yourself the right to read it."
        ) from error
    except OSError:
        pass
    return False


def read_checkpoint(path: Path, map_location: Any = "cpu") -> Any:
    """Whatever a checkpoint file holds, if that is only data."""
    try:
        return _load(path, map_location)
    except Exception as error:  # a damaged file can raise nearly anything
        if refused := re.search(r"(?:GLOBAL |Can only .* but got <class ')([^\s']+)", str(error)):
            raise InputError(
                f"The checkpoint {path} asks for {refused[1]}, which could run code. "
                "If you trust the file, load it yourself and save only its `state_dict`."
            ) from error
        raise InputError(
            f"{path} is damaged or is not a PyTorch checkpoint ({type(error).__name__}). "
            "Copy or download it again."
        ) from error


def load_checkpoint(filename: str | os.PathLike, map_location: Any = "cpu") -> dict[str, Any]:
    """The contents of a checkpoint file or URL, less the config that a resume would run."""
    name = os.fspath(filename)
    is_url = re.match("https?://", name)
    path = downloaded(name, read_checkpoint) if is_url else Path(name).expanduser()
    if not is_readable_file(path):
        raise InputError(f"The checkpoint {path} does not exist. Name a .pth file that does.")
    checkpoint = read_checkpoint(path, map_location)
    if not isinstance(checkpoint, dict):
        raise InputError(f"{path} holds a {type(checkpoint).__name__}. Save a state dict instead.")
    for key in ("meta", "message_hub"):
        if not isinstance(checkpoint.get(key, {}), dict | torch.Tensor):
            del checkpoint[key]  # None, or a training script's Namespace
    if isinstance(meta := checkpoint.get("meta"), dict):
        check_version(meta.get("mmpose_sfda_format", 0), FORMAT_VERSION, path)
        meta.pop("config", None)
        if not isinstance(meta.get("dataset_meta", {}), dict):
            del meta["dataset_meta"]
    return checkpoint
