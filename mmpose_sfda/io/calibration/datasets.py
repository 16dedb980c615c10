"""The calibration files of VoxelPose (Campus and Shelf) and Panoptic."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.calibration.table import CALIBRATIONS, StoredCameras
from mmpose_sfda.io.calibration.world import UP_AXES, in_our_world
from mmpose_sfda.io.files import read_json

# Panoptic is in centimetres with y down: `point @ PANOPTIC_AXES * 10` is ours.
PANOPTIC_AXES = UP_AXES["-y"].T


def _chosen(path: Path, entries: dict[str, Any], views: Sequence[str] | None) -> dict[str, Any]:
    views = list(entries) if views is None else [str(view) for view in views]
    if len(set(views)) < max(2, len(views)) or set(views) - set(entries):
        raise InputError(
            f"Cannot take the views {views} from {path}. "
            f"Name at least 2 different ones of: {', '.join(entries)}."
        )
    return {view: entries[view] for view in views}


def voxelpose_cameras(contents: Any, size: tuple[int, int] | None = None) -> dict[str, Camera]:
    """The cameras of VoxelPose's JSON, which has no image size, and whose `T` is a position."""
    cameras = {}
    for name, entry in contents.items():
        matrix = [[entry["fx"], 0, entry["cx"]], [0, entry["fy"], entry["cy"]], [0, 0, 1]]
        (k1, k2, k3), (p1, p2) = np.ravel(entry["k"]), np.ravel(entry["p"])
        rotation = np.array(entry["R"], float).reshape(3, 3)
        translation = -rotation @ np.array(entry["T"], float).ravel()
        sides = size or (2 * float(entry["cx"]), 2 * float(entry["cy"]))
        cameras[name] = Camera.of(matrix, rotation, translation, sides, (k1, k2, p1, p2, k3))
    return cameras


def panoptic_cameras(contents: Any) -> dict[str, Camera]:
    """The HD cameras of a Panoptic sequence, with names such as `00_03`, in Panoptic's world."""
    return {
        each["name"]: Camera.of(
            each["K"], each["R"], each["t"], each["resolution"], each["distCoef"]
        )
        for each in contents["cameras"]
        if each["name"].startswith("00_") or each.get("type", "hd") == "hd"
    }


def _is_voxelpose(path: Path) -> bool:
    contents = read_json(path)
    entries = contents.values() if isinstance(contents, dict) else ()
    keys = [entry.keys() for entry in entries if isinstance(entry, dict)]
    return any("fx" in own or ("T" in own and not own & {"K", "f"}) for own in keys)


def _is_panoptic(path: Path) -> bool:
    contents = read_json(path)
    entries = contents.get("cameras") if isinstance(contents, dict) else None
    return isinstance(entries, list) and any(
        isinstance(entry, dict) and {"K", "distCoef"} & set(entry) for entry in entries
    )


@CALIBRATIONS.register("VoxelPose", ".json", recognise=_is_voxelpose)
def _read_voxelpose(path: Path) -> StoredCameras:
    return StoredCameras(list(voxelpose_cameras(read_json(path)).items()), "mm", "z", sized=False)


@CALIBRATIONS.register("Panoptic", ".json", recognise=_is_panoptic)
def _read_panoptic(path: Path) -> StoredCameras:
    return StoredCameras(list(panoptic_cameras(read_json(path)).items()), "cm", "-y")


def read_voxelpose_rig(
    path: Path, size: tuple[int, int], views: Sequence[str] | None = None
) -> Rig:
    """Some `views` of a data set whose images have `size`."""
    with parsing(path, "cameras by name, each with R, T, fx, fy, cx, cy, k and p"):
        return Rig.of(_chosen(path, voxelpose_cameras(read_json(path), size), views))


def read_panoptic_rig(path: Path, views: Sequence[str] | None = None) -> Rig:
    """Some `views` of a Panoptic sequence."""
    with parsing(path, "`cameras`, each with name, resolution, K, distCoef, R and t"):
        cameras = _chosen(path, panoptic_cameras(read_json(path)), views)
        return Rig.of({name: in_our_world(each, "cm", "-y") for name, each in cameras.items()})
