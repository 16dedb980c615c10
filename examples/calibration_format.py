"""Adds a calibration format: a lab's own table, with a row for each camera.

    name,width,height,focal,rx,ry,rz,tx,ty,tz
    left,1920,1080,1400,1.9,0.5,-0.4,0.1,0.9,4.2

(rx, ry, rz) is OpenCV's rotation vector, and (tx, ty, tz) its translation in metres, with z up.
Give this file to `mmpose-sfda --plugin`, or import it in Python. Everything that takes a
calibration then reads such a table.
"""

import csv
from pathlib import Path

from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.calibration import CALIBRATIONS, StoredCameras


def has_our_header(path: Path) -> bool:
    """Tell the lab's tables from other CSV files."""
    return b"name,width,height,focal" in path.read_bytes()[:100]


def camera_of(row: dict[str, str]) -> Camera:
    """A pinhole camera that looks through the middle of its image."""
    width, height, focal = (float(row[key]) for key in ("width", "height", "focal"))
    return Camera.of(
        matrix=[[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]],
        rotation=Rotation.from_rotvec([float(row[f"r{axis}"]) for axis in "xyz"]).as_matrix(),
        translation=[float(row[f"t{axis}"]) for axis in "xyz"],
        size=(width, height),
    )


@CALIBRATIONS.register("Lab table", ".csv", recognise=has_our_header)
def read_lab_table(path: Path) -> StoredCameras:
    """The cameras as the file has them. The caller converts units, and reports any error."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        cameras = [(row["name"], camera_of(row)) for row in csv.DictReader(file)]
    return StoredCameras(cameras, units="m", up="z")
