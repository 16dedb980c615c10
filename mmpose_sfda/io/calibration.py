"""Calibration files, converted to millimetres, z up and OpenCV's convention."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import read_json

# Panoptic is in centimetres with y down: `point @ PANOPTIC_AXES * 10` is ours.
PANOPTIC_AXES = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


def _chosen(path: Path, entries: dict[str, Any], views: Sequence[str] | None) -> dict[str, Any]:
    views = list(entries) if views is None else [str(view) for view in views]
    if len(set(views)) < max(2, len(views)) or set(views) - set(entries):
        raise InputError(
            f"Cannot take the views {views} from {path}. "
            f"Name at least 2 different ones of: {', '.join(entries)}."
        )
    return {view: entries[view] for view in views}


def read_voxelpose_rig(
    path: Path, size: tuple[int, int], views: Sequence[str] | None = None
) -> Rig:
    """VoxelPose's JSON, which has no image size, and whose `T` is the camera's position."""
    with parsing(path, "cameras by name, each with R, T, fx, fy, cx, cy, k and p"):
        cameras = {}
        for name, entry in _chosen(path, read_json(path), views).items():
            matrix = [[entry["fx"], 0, entry["cx"]], [0, entry["fy"], entry["cy"]], [0, 0, 1]]
            (k1, k2, k3), (p1, p2) = np.ravel(entry["k"]), np.ravel(entry["p"])
            rotation = np.array(entry["R"], float).reshape(3, 3)
            translation = -rotation @ np.array(entry["T"], float).ravel()
            cameras[name] = Camera.of(matrix, rotation, translation, size, (k1, k2, p1, p2, k3))
        return Rig.of(cameras)


def read_panoptic_rig(path: Path, views: Sequence[str] | None = None) -> Rig:
    """The HD cameras of a Panoptic sequence, which have names such as `00_03`."""
    with parsing(path, "`cameras`, each with name, resolution, K, distCoef, R and t"):
        entries = {c["name"]: c for c in read_json(path)["cameras"] if c["name"].startswith("00_")}
        return Rig.of(
            {
                name: Camera.of(
                    entry["K"],
                    np.array(entry["R"], float) @ PANOPTIC_AXES,
                    10 * np.array(entry["t"], float),
                    entry["resolution"],
                    entry["distCoef"],
                )
                for name, entry in _chosen(path, entries, views).items()
            }
        )
