"""Cameras as MMPose 0.x's `SimpleCamera` takes them, in JSON or in a pickle."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.arrays import read_pickle
from mmpose_sfda.io.calibration.table import CALIBRATIONS, StoredCameras, check_count
from mmpose_sfda.io.calibration.world import likely_up
from mmpose_sfda.io.files import read_json

# Its data sets are rooms with people, in either unit. So a rig's width tells which.
_WIDEST_IN_METRES, _NARROWEST_IN_MM = 50, 2000


def _entries(path: Path) -> dict[Any, dict[str, Any]]:
    contents = (read_json if path.suffix.lower() == ".json" else read_pickle)(path)
    listed = dict(enumerate(contents)) if isinstance(contents, list) else contents
    return {
        key: entry
        for key, entry in (listed.items() if isinstance(listed, dict) else ())
        if isinstance(entry, dict) and "T" in entry and entry.keys() & {"K", "f"}
        if "fx" not in entry
    }


def _camera(entry: dict[str, Any]) -> Camera:
    numbers = entry.keys() & {*"RTKfckpwh"}
    entry = {key: np.array(entry[key], float) for key in numbers}
    rows = entry["K"] if "K" in entry else np.c_[np.diagflat(entry["f"]), np.ravel(entry["c"])]
    if np.shape(rows) != (2, 3):
        raise ValueError(
            "MMPose's `K` has 2 rows, and its `R` and `T` go from the camera to the world. If "
            "these are OpenCV's `K`, `D`, `R` and `T`, end the file's name in .yml"
        )
    matrix, rotation = np.vstack([rows, [0, 0, 1]]), np.reshape(entry["R"], (3, 3)).T
    k1, k2, *higher = np.ravel(entry.get("k", [0, 0]))
    terms = k1, k2, *np.ravel(entry.get("p", [0, 0])), *higher
    size = (entry["w"], entry["h"]) if "w" in entry else 2 * matrix[:2, 2]
    return Camera.of(matrix, rotation, -rotation @ np.ravel(entry["T"]), size, terms)


@CALIBRATIONS.register(
    "MMPose 0.x", ".json", ".pkl", ".pickle", recognise=lambda path: bool(_entries(path))
)
def read_mmpose(path: Path) -> StoredCameras:
    """Cameras with `K` (or `f` and `c`), camera-to-world `R` and `T`, and perhaps `k` and `p`."""
    entries = _entries(path)
    check_count(len(entries))
    cameras = [
        ("_".join(map(str, key)) if isinstance(key, tuple) else str(key), _camera(entry))
        for key, entry in entries.items()
    ]
    every = Camera.stack([camera for _, camera in cameras])
    width = torch.cdist(every.position, every.position).max()
    return StoredCameras(
        cameras,
        "m" if width < _WIDEST_IN_METRES else "mm" if width > _NARROWEST_IN_MM else None,
        "z" if likely_up(every) == "z" else None,
        sized=all("w" in entry for entry in entries.values()),
    )
