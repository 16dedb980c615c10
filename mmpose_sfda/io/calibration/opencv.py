"""Calibrations that OpenCV's FileStorage wrote as YAML, those of JARVIS among them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.calibration.table import (
    CALIBRATIONS,
    StoredCameras,
    check_size,
    files_beside,
    mentions,
    read_each,
    rotation_matrix,
)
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


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys of a YAML file. Every value stays text, so reading builds no object."""
    check_size(path)
    # OpenCV's first line, "%YAML:1.0", is not YAML.
    text = re.sub(r"(?m)^[ \t]*%YAML.*", "", path.read_text(encoding="utf-8-sig"))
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
    values["rotation"] = rotation_matrix(values["rotation"])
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


def _stored(found: list[tuple[str, tuple[Camera, bool]]]) -> StoredCameras:
    cameras = [(name, camera) for name, (camera, _) in found]
    return StoredCameras(cameras, sized=all(sized for _, (_, sized) in found))


def write_opencv_cameras(path: Path, rig: Rig) -> None:
    """A map for each camera, in millimetres with z up."""
    maps = {}
    for view, name in enumerate(rig.names):
        camera = rig.cameras.take(view)
        maps[name] = dict(
            K=camera.matrix,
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
    top = (read_yaml(twin) if twin.is_file() else {}) | read_yaml(path)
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
    pose = {*_NAMES["rotation"], *_NAMES["translation"]}
    unplaced = [name for name, entries in groups.items() if not pose & set(map(_plain, entries))]
    cameras = [(k, _camera(entries, shared)) for k, entries in groups.items() if k not in unplaced]
    return _stored(cameras)._replace(left_out=unplaced)


def _jarvis_files(path: Path) -> dict[str, Path]:
    """Each camera's file in the folder `path`, or beside that file. An empty one counts too."""
    if path.is_file() and not mentions(path, b"intrinsicMatrix"):
        return {}
    files = files_beside(path, ".yaml", ".yml")
    own = {each for each in files if mentions(each, b"intrinsicMatrix")}
    return {each.stem: each for each in files if each in own or (own and not each.stat().st_size)}


def _jarvis_camera(path: Path) -> tuple[Camera, bool]:
    entries = read_yaml(path)
    sides = {k: v for k, v in entries.items() if k.startswith("image") and v != "0"}
    # Its matrices are transposed, as MATLAB's are.
    matrix, rotation = (_numbers(entries[key]).reshape(3, 3).T for key in ("intrinsicMatrix", "R"))
    terms = entries["distortionCoefficients"]
    return _camera(dict(K=matrix, R=rotation, T=entries["T"], D=terms), sides)


@CALIBRATIONS.register("JARVIS", recognise=lambda path: bool(_jarvis_files(path)))
def read_jarvis(path: Path) -> StoredCameras:
    """A folder with a file for each camera. Its world is the primary camera's, in millimetres."""
    return _stored(read_each(_jarvis_files(path), _jarvis_camera))._replace(units="mm")
