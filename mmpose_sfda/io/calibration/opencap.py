"""OpenCap's calibration: a pickle for each camera, which is read without running any code."""

from pathlib import Path

import numpy as np

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.arrays import read_pickle
from mmpose_sfda.io.calibration.opencv import read_yaml
from mmpose_sfda.io.calibration.table import (
    CALIBRATIONS,
    StoredCameras,
    check_size,
    files_beside,
    in_order,
    mentions,
    read_each,
    reading,
)

_FILE = "cameraIntrinsicsExtrinsics.pickle"


def _files(path: Path) -> dict[str, Path]:
    """Each camera's pickle: in a session's `Videos/<camera>/`, or side by side under any names."""
    if (path / _FILE).is_file() or path.name == _FILE:
        path = (path if path.is_dir() else path.parent).resolve().parent
    for videos in (path, path / "Videos"):
        if folders := in_order(each.parent for each in videos.glob(f"*/{_FILE}")):
            return {folder.name: folder / _FILE for folder in folders}
    if path.is_file() and not mentions(path, b"intrinsicMat"):
        return {}
    beside = files_beside(path, ".pickle", ".pkl")
    return {each.stem: each for each in beside if mentions(each, b"intrinsicMat")}


def _camera(path: Path) -> Camera:
    entry = read_pickle(path)
    height, width = np.ravel(entry["imageSize"])
    pose = entry["rotation"], entry["translation"]
    return Camera.of(entry["intrinsicMat"], *pose, (width, height), entry["distortion"])


def _up(metadata: Path, first: Camera) -> str | None:
    """The world is the checkerboard's, so up follows from where the session says that it stood."""
    if not metadata.is_file():
        return None
    check_size(metadata)
    with reading(metadata, "OpenCap's settings for a rig, each camera"):
        placement = read_yaml(metadata).get("checkerBoard", {}).get("placement")
    if placement in ("backWall", "Perpendicular"):  # the board may hang upside down
        return "y" if first.rotation[1, 1] < 0 else "-y"
    return "-z" if placement in ("ground", "Lying") else None


@CALIBRATIONS.register("OpenCap", recognise=lambda path: bool(_files(path)))
def read_opencap(path: Path) -> StoredCameras:
    """The cameras of a session's folder, of its `Videos`, or of the rig that one pickle is in."""
    files = _files(path)
    cameras = read_each(files, _camera)
    first = files[cameras[0][0]].absolute()
    session = first.parent.parent.parent if first.name == _FILE else first.parent
    return StoredCameras(cameras, "mm", _up(session / "sessionMetadata.yaml", cameras[0][1]))
