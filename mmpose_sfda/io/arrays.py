"""Arrays and plain objects from .npy, .pickle and .mat files. None of them can run code."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io

from mmpose_sfda.compat.pickles import Unpickler
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import cannot_open, not_utf8, too_deep

_CONTAINERS = (dict, list, tuple, np.ndarray)
_MAX_DEPTH = 64
_BINARY = {".npy", ".npz", ".pkl", ".pickle", ".mat", ".h5", ".hdf5", ".slp"}
# A pickle can repeat a part by naming it. Unfolded, it may hold so many values for each byte.
_VALUES_PER_BYTE = 64


@contextlib.contextmanager
def parsing(path: Path, expected: str, cure: str = "Download it again.") -> Iterator[None]:
    """Turn any failure of the block into an error that names the file and what it should hold."""
    try:
        yield
    except InputError:
        raise
    except RecursionError as error:
        raise too_deep(path) from error
    except Exception as error:  # a damaged file can raise nearly anything
        if isinstance(error, OSError) and error.filename:
            raise cannot_open(error.filename, error) from error
        if isinstance(error, UnicodeDecodeError) and path.suffix.lower() not in _BINARY:
            raise not_utf8(path) from error
        raise InputError(
            f"Cannot use {path} ({type(error).__name__}: {error}). It should hold {expected}. "
            f"{cure}"
        ) from error


def _unpickle(file: IO[bytes], path: Path) -> Any:
    """The contents, if whoever walks them has no more work than the file's size warrants."""
    contents = Unpickler.read(file, encoding="latin1")
    room = _VALUES_PER_BYTE * file.tell()
    level: dict[int, tuple[Any, int]] = {0: ([contents], 1)}  # by id, with its number of copies
    for _ in range(_MAX_DEPTH):
        below: dict[int, tuple[Any, int]] = {}
        for value, copies in level.values():
            if isinstance(value, np.ndarray):
                room -= copies * math.prod(filter(None, value.shape))
                parts: Any = value.flat if value.dtype.hasobject else ()
            else:
                room -= copies * len(value)
                parts = value.values() if isinstance(value, dict) else value
            for part in parts:
                if isinstance(part, _CONTAINERS):
                    below[id(part)] = part, copies + below.get(id(part), (0, 0))[1]
        if room < 0:
            raise InputError(f"{path} unfolds to far more than its size. Download it again.")
        if not (level := below):
            return contents
    raise too_deep(path)


def read_pickle(path: Path) -> Any:
    """A pickle of plain data, from Python 2 or 3."""
    with parsing(path, "pickled lists, dicts and arrays"), path.open("rb") as file:
        return _unpickle(file, path)


def read_npy(path: Path) -> np.ndarray:
    """An array of numbers, or of plain objects."""
    with parsing(path, "a numpy array"), path.open("rb") as file:
        wide = np.lib.format.read_magic(file) > (1, 0)
        header = (
            np.lib.format.read_array_header_2_0 if wide else np.lib.format.read_array_header_1_0
        )
        return _unpickle(file, path) if header(file)[2].hasobject else np.load(path)


def read_mat(path: Path, variable: str) -> np.ndarray:
    """One variable of a MATLAB file."""
    with parsing(path, f"the MATLAB variable `{variable}`"), path.open("rb") as file:
        return scipy.io.loadmat(file, variable_names=[variable])[variable]
