"""The table of calibration formats."""

from collections.abc import Sequence
from typing import NamedTuple

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.formats import FormatTable


class StoredCameras(NamedTuple):
    """What the reader of a calibration format returns: cameras in the file's own world."""

    cameras: Sequence[tuple[str, Camera]]  # each with its name
    units: str | None = None  # "mm", "cm", "m" or "in"; if None, the user is asked
    up: str | None = None  # the axis that points up, such as "z" or "-y"; likewise
    sized: bool = True  # False if the file has no image sizes, and the cameras hold a guess


CALIBRATIONS = FormatTable[StoredCameras]("calibration")
