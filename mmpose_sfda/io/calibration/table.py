"""The table of calibration formats, and what their readers share."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import check_readable
from mmpose_sfda.io.footage import natural_order
from mmpose_sfda.io.formats import FormatTable

MAX_BYTES, MAX_CAMERAS = 4 << 20, 64
_MAX_MATLAB_BYTES = 256 << 20  # DANNCE keeps its labels in the same file


class StoredCameras(NamedTuple):
    """What the reader of a calibration format returns: cameras in the file's own world."""

    cameras: Sequence[tuple[str, Camera]]  # each with its name
    units: str | None = None  # "mm", "cm", "m" or "in"; if None, the user is asked
    up: str | None = None  # the axis that points up, such as "z" or "-y"; likewise
    sized: bool = True  # False if the file has no image sizes, and the cameras hold a guess
    left_out: Sequence[str] = ()  # cameras that are listed, but uncalibrated or switched off


CALIBRATIONS = FormatTable[StoredCameras]("calibration")


def check_size(path: Path) -> None:
    """Stop unless `path` is a readable file that is small enough to be a calibration."""
    limit = _MAX_MATLAB_BYTES if path.suffix.lower() == ".mat" else MAX_BYTES
    if check_readable(path) > limit:
        raise InputError(
            f"{path} is over {limit >> 20} MiB, too large for a calibration. Check the path."
        )


def check_count(cameras: int) -> None:
    """Stop if there are more cameras than a rig may have."""
    if cameras > MAX_CAMERAS:
        raise ValueError(f"it has over {MAX_CAMERAS} cameras")


def reading(path: Path, cameras: str) -> contextlib.AbstractContextManager[None]:
    """Turn a failure of the block into an error that says the file should hold `cameras`."""
    expected = f"{cameras} with its matrix, distortion, rotation and translation"
    return parsing(path, expected, "Correct it, or export it again.")


def mentions(path: Path, word: bytes) -> bool:
    """Whether `path` is a file with `word` near its start."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return word in file.read(1 << 16)


def files_beside(path: Path, *suffixes: str) -> list[Path]:
    """The files with one of `suffixes` in the folder `path`, or beside such a file, in order."""
    if not path.is_dir() and not path.name.lower().endswith(suffixes):
        return []
    entries = (path if path.is_dir() else path.parent).iterdir()
    return in_order(each for each in entries if each.name.lower().endswith(suffixes))


def in_order(paths: Iterable[Path]) -> list[Path]:
    """Those of `paths` that are not hidden, with camera 2 before camera 10."""
    return sorted((path for path in paths if not path.name.startswith(".")), key=natural_order)


def read_each[T](files: Mapping[str, Path], read: Callable[[Path], T]) -> list[tuple[str, T]]:
    """Each camera's name, with what `read` makes of its own file. An error names that file."""
    check_count(len(files))
    found = []
    for name, path in files.items():
        check_size(path)
        with reading(path, "a camera"):
            found.append((name, read(path)))
    return found


def rotation_matrix(values: Any) -> np.ndarray:
    """From a matrix, or from OpenCV's rotation vector."""
    values = np.array(values, float).ravel()
    return Rotation.from_rotvec(values).as_matrix() if values.size == 3 else values.reshape(3, 3)
