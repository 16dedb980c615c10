"""The calibration files of Anipose and Pose2Sim."""

import tomllib
from pathlib import Path
from typing import Any

from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.calibration.table import CALIBRATIONS, StoredCameras


def _sections(path: Path) -> dict[str, dict[str, Any]]:
    sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    return {k: v for k, v in sections.items() if isinstance(v, dict) and "matrix" in v}


def _cameras(path: Path) -> list[tuple[str, Camera]]:
    return [
        (
            str(entry.get("name", key)),
            Camera.of(
                entry["matrix"],
                Rotation.from_rotvec(entry["rotation"]).as_matrix(),
                entry["translation"],
                entry["size"],
                entry["distortions"],
                bool(entry.get("fisheye")),
            ),
        )
        for key, entry in _sections(path).items()
    ]


def _is_pose2sim(path: Path) -> bool:
    """Whether Pose2Sim wrote the file, and not Anipose.

    Pose2Sim names each section after its camera, and always says whether that is a fisheye.
    Anipose numbers the sections, and only ever says that one is.
    """
    sections = _sections(path)
    named = all(entry.get("name") == key and "fisheye" in entry for key, entry in sections.items())
    as_anipose = "cam_0" in sections and all(entry.get("fisheye") for entry in sections.values())
    return bool(sections) and named and not as_anipose


@CALIBRATIONS.register("Anipose", ".toml", recognise=lambda path: bool(_sections(path)))
def read_anipose(path: Path) -> StoredCameras:
    """Anipose's cameras, whose unit is that of the user's board."""
    return StoredCameras(_cameras(path))


@CALIBRATIONS.register("Pose2Sim", ".toml", recognise=_is_pose2sim)
def read_pose2sim(path: Path) -> StoredCameras:
    """Pose2Sim's cameras, in metres with z up."""
    return StoredCameras(_cameras(path), "m", "z")
