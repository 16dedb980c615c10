"""Arrays and plain objects from .npy, .pickle and .mat files. None of them can run code."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from mmpose_sfda.compat.pickles import Unpickler
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import too_deep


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
        raise InputError(
            f"Cannot use {path} ({type(error).__name__}: {error}). It should hold {expected}. "
            f"{cure}"
        ) from error


def read_pickle(path: Path) -> Any:
    """A pickle of plain data, from Python 2 or 3."""
    with parsing(path, "pickled lists, dicts and arrays"), path.open("rb") as file:
        return Unpickler.read(file, encoding="latin1")


def read_npy(path: Path) -> np.ndarray:
    """An array of numbers, or of plain objects."""
    with parsing(path, "a numpy array"), path.open("rb") as file:
        wide = np.lib.format.read_magic(file) > (1, 0)
        header = (
            np.lib.format.read_array_header_2_0 if wide else np.lib.format.read_array_header_1_0
        )
        return (
            Unpickler.read(file, encoding="latin1") if header(file)[2].hasobject else np.load(path)
        )


def read_mat(path: Path, variable: str) -> np.ndarray:
    """One variable of a MATLAB file."""
    with parsing(path, f"the MATLAB variable `{variable}`"), path.open("rb") as file:
        return scipy.io.loadmat(file, variable_names=[variable])[variable]
