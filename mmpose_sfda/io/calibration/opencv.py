"""Calibrations that OpenCV's FileStorage wrote as YAML."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.calibration.table import CALIBRATIONS, StoredCameras
from mmpose_sfda.io.files import write_text

# The names that each value goes by, in lower case and without underscores.
_NAMES = dict(
    matrix=("k", "m", "cameramatrix", "intrinsics"),
    distortion=("d", "dist", "distcoeffs", "distortioncoefficients", "distortion"),
    rotation=("rot", "r", "rvec", "rotation"),
    translation=("t", "tvec", "translation"),
)
_TWINS = {"intri": "extri", "intrinsics": "extrinsics"}  # EasyMocap's, and OpenCV's stereo sample's


class _Loader(yaml.BaseLoader):
    """Reads every scalar as text and ignores tags, so a file cannot build an object."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("aliases are not read")
        return super().compose_node(parent, index)


def _load(path: Path) -> dict[str, Any]:
    # OpenCV's first line, "%YAML:1.0", is not YAML.
    text = re.sub(r"\A\s*%YAML.*", "", path.read_text(encoding="utf-8-sig"))
    if not isinstance(contents := yaml.load(text, _Loader), dict):
        raise ValueError("it has no keys")
    return contents


def _plain(key: str) -> str:
    return key.replace("_", "").lower()


def _numbers(value: Any) -> np.ndarray:
    return np.array(value["data"] if isinstance(value, dict) else value, float).ravel()


def _camera(entries: dict[str, Any], shared: dict[str, Any]) -> tuple[Camera, bool]:
    entries = {_plain(key): value for key, value in (shared | entries).items()}
    values = {}
    for field, names in _NAMES.items():
        if not (found := [entries[name] for name in names if name in entries]):
            raise ValueError(f"a camera has no {field}")
        values[field] = _numbers(found[0])
    if values["rotation"].size == 3:
        values["rotation"] = Rotation.from_rotvec(values["rotation"]).as_matrix()
    sides = [entries.get(f"image{side}", entries.get(side[0])) for side in ("width", "height")]
    size = entries.get("imagesize", sides if all(sides) else None)
    model = str(entries.get("distortionmodel", "")).lower()
    fisheye = model in ("fisheye", "equidistant") or str(entries.get("fisheye")).lower() in (
        "1",
        "true",
    )
    guess = 2 * values["matrix"][[2, 5]]
    camera = Camera.of(size=guess if size is None else _numbers(size), fisheye=fisheye, **values)
    return camera, size is not None


def write_opencv_cameras(path: Path, rig: Rig) -> None:
    """A map for each camera, in millimetres with z up."""
    maps = {}
    for view, name in enumerate(rig.names):
        camera = rig.cameras.take(view)
        (fx, fy), (cx, cy) = camera.focal.tolist(), camera.principal.tolist()
        maps[name] = dict(
            K=[[fx, 0, cx], [0, fy, cy], [0, 0, 1]],
            D=camera.distortion.tolist(),
            R=camera.rotation.tolist(),
            T=camera.translation.tolist(),
            image_size=camera.size.tolist(),
            fisheye=bool(camera.fisheye[0]),
        )
    write_text(path, yaml.safe_dump(maps, default_flow_style=None, sort_keys=False))


@CALIBRATIONS.register("OpenCV", ".yml", ".yaml", write=write_opencv_cameras)
def read_opencv_cameras(path: Path) -> StoredCameras:
    """The cameras of a YAML file, which states no unit and may lack the image sizes.

    The file has a map for each camera; or `names`, with keys such as `K_<name>`; or a stereo
    pair's `M1`, `D1`, `M2`, `D2`, `R` and `T`. Intrinsics and extrinsics may be in twin files.
    """
    twins = _TWINS | {second: first for first, second in _TWINS.items()}
    twin = path.with_stem(twins.get(path.stem, path.stem))
    top = (_load(twin) if twin.is_file() else {}) | _load(path)
    shared = {
        k: v for k, v in top.items() if _plain(k).startswith(("image", "fisheye", "distortionm"))
    }
    groups = {k: v for k, v in top.items() if isinstance(v, dict) and "data" not in v}
    if "names" in top:
        groups = {
            name: {k.partition("_")[0]: v for k, v in top.items() if k.partition("_")[2] == name}
            for name in top["names"]
        }
    elif not groups:
        poses = dict(R=np.eye(3), T=np.zeros(3)), dict(R=top["R"], T=top["T"])
        groups = {
            n: {k[:-1]: v for k, v in top.items() if k.endswith(n) and k[:-1] not in "RP"} | pose
            for n, pose in zip("12", poses)
        }
    cameras, sized = zip(*(_camera(entries, shared) for entries in groups.values()))
    return StoredCameras(list(zip(groups, cameras)), sized=all(sized))
