"""Calibration files, converted to millimetres, z up and OpenCV's convention."""

from pathlib import Path
from typing import NamedTuple

import torch

from mmpose_sfda.errors import InputError, check_choice
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.calibration import (  # noqa: F401 (they register their formats)
    dannce,
    mmpose,
    mocap,
    opencap,
    opencv,
    toml,
)
from mmpose_sfda.io.calibration.datasets import PANOPTIC_AXES, read_panoptic_rig, read_voxelpose_rig
from mmpose_sfda.io.calibration.table import (
    CALIBRATIONS,
    StoredCameras,
    check_count,
    check_size,
    reading,
)
from mmpose_sfda.io.calibration.world import UNITS, UP_AXES, in_our_world, likely_up

__all__ = [
    "CALIBRATIONS",
    "PANOPTIC_AXES",
    "Calibration",
    "StoredCameras",
    "read_calibration",
    "read_panoptic_rig",
    "read_voxelpose_rig",
]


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
    return (
        f"The farthest cameras are {apart:.4g} units apart, and their tops point nearest to "
        f"{likely_up(cameras)}."
    )


def read_calibration(
    path: str | Path, units: str | None = None, up: str | None = None
) -> Calibration:
    """Read cameras from a file, or a folder, in any format of `CALIBRATIONS`.

    `units` and `up` overrule what the format fixes, and are needed where it fixes nothing.

    Example:
        >>> read_calibration("anipose/calibration.toml", units="mm", up="-y").rig.names
        ('back', 'side', 'top')
    """
    path = Path(path).expanduser()
    if not path.is_dir():
        check_size(path)
    with reading(path, "at least 2 cameras, each"):
        if path.is_dir() and not any(
            each.matches(path) for each in CALIBRATIONS if not each.suffixes
        ):
            raise InputError(
                f"{path} is a folder, and has no file of JARVIS, OpenCap or DANNCE for each "
                "camera. Name the calibration's file."
            )
        found = CALIBRATIONS.find(path)
        cameras, own_units, own_up, sized, left_out = found.read(path)
        unusable = f"no calibration of {', '.join(left_out)}, or has that switched off"
        if len(dict(cameras)) < len(cameras):
            raise ValueError("two cameras have the same name")
        if left_out and len(cameras) < 2:
            raise ValueError(f"it has {unusable}")
        check_count(len(cameras))
        rig = Rig.of(dict(cameras))
    kind, units, up = found.name, units or own_units, up or own_up
    if not units or not up:
        needed = [f"--units={'|'.join(UNITS)}"] * (not units) + [f"--up={'|'.join(UP_AXES)}"] * (
            not up
        )
        unknown = " or ".join(["its unit"] * (not units) + ["which way is up"] * (not up))
        raise InputError(
            f"{path} is in {kind}'s format, which does not say {unknown}. "
            f"Give {' and '.join(needed)}. {_hint(rig.cameras)}"
        )
    check_choice("units", units, UNITS)
    check_choice("up", up, UP_AXES)
    if left_out:
        print(f"{path} has {unusable}. The other cameras are used.", flush=True)
    return Calibration(Rig(rig.names, in_our_world(rig.cameras, units, up)), kind, units, up, sized)
