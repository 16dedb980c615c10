"""Calibration files, converted to millimetres, z up and OpenCV's convention."""

from pathlib import Path
from typing import NamedTuple

import torch

from mmpose_sfda.errors import InputError, check_choice
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.calibration import opencv, toml  # noqa: F401 (they register their formats)
from mmpose_sfda.io.calibration.datasets import PANOPTIC_AXES, read_panoptic_rig, read_voxelpose_rig
from mmpose_sfda.io.calibration.table import CALIBRATIONS, StoredCameras
from mmpose_sfda.io.calibration.world import UNITS, UP_AXES, in_our_world
from mmpose_sfda.io.files import check_readable

__all__ = [
    "CALIBRATIONS",
    "PANOPTIC_AXES",
    "Calibration",
    "StoredCameras",
    "read_calibration",
    "read_panoptic_rig",
    "read_voxelpose_rig",
]

MAX_BYTES, MAX_CAMERAS = 4 << 20, 64
_EXPECTED = "at least 2 cameras, each with its matrix, distortion, rotation and translation"


class Calibration(NamedTuple):
    """A user's rig, and how its file was understood."""

    rig: Rig
    format: str
    units: str
    up: str
    sized: bool  # if not, each camera's size is a guess: twice its principal point


def _hint(cameras: Camera) -> str:
    """What the cameras themselves suggest of the unit and the up axis."""
    apart = torch.pdist(cameras.position).max()
    tops = -cameras.rotation[:, 1].mean(dim=0)
    likely = max(UP_AXES, key=lambda axis: float(UP_AXES[axis][2] @ tops.numpy()))
    return (
        f"The farthest cameras are {apart:.4g} units apart, and their tops point nearest to "
        f"{likely}."
    )


def read_calibration(
    path: str | Path, units: str | None = None, up: str | None = None
) -> Calibration:
    """Read cameras from a file in any format of `CALIBRATIONS`.

    `units` and `up` overrule what the format fixes, and are needed where it fixes nothing.

    Example:
        >>> read_calibration("anipose/calibration.toml", units="mm", up="-y").rig.names
        ('back', 'side', 'top')
    """
    path = Path(path).expanduser()
    if check_readable(path) > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES >> 20} MiB, too large for a calibration. Check the path."
        )
    with parsing(path, _EXPECTED, "Correct it, or export it again."):
        found = CALIBRATIONS.find(path)
        cameras, own_units, own_up, sized = found.read(path)
        if len(dict(cameras)) < len(cameras):
            raise ValueError("two cameras have the same name")
        if len(cameras) > MAX_CAMERAS:
            raise ValueError(f"it has over {MAX_CAMERAS} cameras")
        rig = Rig.of(dict(cameras))
    kind, units, up = found.name, units or own_units, up or own_up
    if not units or not up:
        needed = [f"--units={'|'.join(UNITS)}"] * (not units) + [f"--up={'|'.join(UP_AXES)}"] * (
            not up
        )
        raise InputError(
            f"{path} is in {kind}'s format, which fixes neither the unit nor which way is up. "
            f"Give {' and '.join(needed)}. {_hint(rig.cameras)}"
        )
    check_choice("units", units, UNITS)
    check_choice("up", up, UP_AXES)
    return Calibration(Rig(rig.names, in_our_world(rig.cameras, units, up)), kind, units, up, sized)
