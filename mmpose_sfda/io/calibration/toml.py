"""The calibration files of Anipose and Pose2Sim."""

import tomllib
from pathlib import Path
from typing import Any

from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera


def _sections(path: Path) -> dict[str, dict[str, Any]]:
    sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    return {k: v for k, v in sections.items() if isinstance(v, dict) and "matrix" in v}


def read_toml_cameras(path: Path) -> tuple[list[tuple[str, Camera]], bool]:
    """The named cameras in the file's own unit and axes, and whether Pose2Sim wrote it.

    Pose2Sim names each section after its camera, and always says whether that is a fisheye.
    Anipose numbers the sections, and only ever says that one is.
    """
    sections = _sections(path)
    cameras = [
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
        for key, entry in sections.items()
    ]
    named = all(entry.get("name") == key and "fisheye" in entry for key, entry in sections.items())
    as_anipose = "cam_0" in sections and all(entry.get("fisheye") for entry in sections.values())
    return cameras, named and not as_anipose
