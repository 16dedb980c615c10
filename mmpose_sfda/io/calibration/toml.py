"""The calibration files of Anipose, Pose2Sim and Caliscope."""

import tomllib
from pathlib import Path
from typing import Any

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.calibration.table import CALIBRATIONS, StoredCameras, rotation_matrix
from mmpose_sfda.io.footage import natural_order

type Sections = dict[str, dict[str, Any]]


def _load(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def _having(contents: Any, *keys: str) -> Sections:
    entries = contents.items() if isinstance(contents, dict) else ()
    return {k: v for k, v in entries if isinstance(v, dict) and v.keys() & keys}


def _sections(path: Path) -> Sections:
    return _having(_load(path), "matrix")


def _camera(entry: dict[str, Any]) -> Camera:
    return Camera.of(
        entry["matrix"],
        rotation_matrix(entry["rotation"]),
        entry["translation"],
        entry["size"],
        entry["distortions"],
        bool(entry.get("fisheye")),
    )


def _stored(
    named: list[tuple[str, dict[str, Any]]], units: str | None = None, up: str | None = None
) -> StoredCameras:
    """The cameras that have a place in the world. Caliscope once wrote "null" for none."""
    cameras, left_out = [], []
    for name, entry in named:
        placed = any(entry.get(key, "null") != "null" for key in ("rotation", "translation"))
        if placed and entry.get("ignore") is not True:
            cameras.append((name, _camera(entry)))
        else:
            left_out.append(name)
    return StoredCameras(cameras, units, up, left_out=left_out)


def _named(path: Path) -> list[tuple[str, dict[str, Any]]]:
    return [(str(entry.get("name", "")) or key, entry) for key, entry in _sections(path).items()]


def _is_pose2sim(path: Path) -> bool:
    """Whether Pose2Sim wrote the file, and not Anipose.

    Pose2Sim always says whether a camera is a fisheye. It names each section after its camera, and
    once numbered them from 1. Anipose numbers them from 0, and only marks a fisheye.
    """
    sections = _sections(path)
    if not sections or not all("fisheye" in entry for entry in sections.values()):
        return False
    named = all(entry.get("name") == key for key, entry in sections.items())
    fisheyes = all(entry["fisheye"] for entry in sections.values())
    return (named or not fisheyes) if "cam_0" not in sections else (named and not fisheyes)


def _caliscope_sections(path: Path) -> Sections:
    """The cameras of a camera_array.toml, or of the config.toml that held them before."""
    contents = _load(path)
    return _having(contents.get("cameras", contents), "cam_id", "port", "rotation_count")


@CALIBRATIONS.register("Anipose", ".toml", recognise=lambda path: bool(_sections(path)))
def read_anipose(path: Path) -> StoredCameras:
    """Anipose's cameras, whose unit is that of the user's board."""
    return _stored(_named(path))


@CALIBRATIONS.register("Pose2Sim", ".toml", recognise=_is_pose2sim)
def read_pose2sim(path: Path) -> StoredCameras:
    """Pose2Sim's cameras, in metres with z up."""
    return _stored(_named(path), "m", "z")


@CALIBRATIONS.register("Caliscope", ".toml", recognise=lambda p: bool(_caliscope_sections(p)))
def read_caliscope(path: Path) -> StoredCameras:
    """Caliscope's cameras, named as its videos are. They are in metres, and its user picks up."""
    sections = _caliscope_sections(path).items()
    named = [(f"cam_{key.removeprefix('cam_')}", entry) for key, entry in sections]
    return _stored(sorted(named, key=lambda each: natural_order(Path(each[0]))), "m")
