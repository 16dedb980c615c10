"""The MATLAB files of DANNCE and Label3D."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy.io.matlab import matfile_version, varmats_from_mat

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.calibration.table import (
    CALIBRATIONS,
    StoredCameras,
    check_count,
    files_beside,
    read_each,
)
from mmpose_sfda.io.hdf5 import open_hdf5

_CAMERA = {"K", "r", "R", "t", "RDistort", "TDistort"}
_WANTED = {"params", "camnames", *_CAMERA}
_MAX_VARIABLE_BYTES = 64 << 10  # as it is stored, which may be a thousandth of its size


def _from_hdf5(node: Any, levels: int = 3) -> Any:
    """A variable of a version 7.3 file, as SciPy gives one of the earlier versions."""
    if not levels or getattr(node, "nbytes", 0) > _MAX_VARIABLE_BYTES:
        raise ValueError(f"{node.name} is too large or too deep for a camera")
    if hasattr(node, "keys"):
        return {key: _from_hdf5(node[key], levels - 1) for key in _CAMERA if key in node}
    if node.dtype.kind == "O":  # a cell array
        check_count(node.size)
        return [_from_hdf5(node.file[each], levels - 1) for each in node[()].ravel()]
    if node.attrs.get("MATLAB_class") == b"char":
        return "".join(map(chr, node[()].ravel()))
    return node[()].T


def _variables(path: Path) -> dict[str, Any]:
    """The cameras' variables. The labels beside them are never unpacked."""
    with path.open("rb") as file:
        if matfile_version(file)[0] < 2:
            stored = {name: part for name, part in varmats_from_mat(file) if name in _WANTED}
            if any(len(part.getvalue()) > _MAX_VARIABLE_BYTES for part in stored.values()):
                raise ValueError(f"its cameras take over {_MAX_VARIABLE_BYTES >> 10} KiB")
            return {k: scipy.io.loadmat(part, simplify_cells=True)[k] for k, part in stored.items()}
    with open_hdf5(path, "DANNCE's `params`", "Save it again with MATLAB's option -v7.") as hdf5:
        return {name: _from_hdf5(hdf5[name]) for name in _WANTED if name in hdf5}


def _camera(entry: dict[str, Any]) -> Camera:
    # MATLAB multiplies rows by matrices, and counts pixels from 1.
    matrix = np.array(entry["K"], float).T
    matrix[:2, 2] -= 1
    rotation = np.transpose(entry["r"] if "r" in entry else entry["R"])
    k1, k2, *k3 = np.ravel(entry["RDistort"])
    terms = k1, k2, *np.ravel(entry["TDistort"]), *k3
    return Camera.of(matrix, rotation, entry["t"], 2 * matrix[:2, 2], terms)


def _camera_files(path: Path) -> dict[str, Path]:
    """Files such as `hires_cam1_params.mat`, which hold one camera each."""
    return {each.name[: -len("_params.mat")]: each for each in files_beside(path, "_params.mat")}


def _is_dannce(path: Path) -> bool:
    if path.is_dir():
        return bool(_camera_files(path))
    return path.suffix.lower() == ".mat" and bool(_variables(path).keys() & {"params", "RDistort"})


@CALIBRATIONS.register("DANNCE", recognise=_is_dannce)
def read_dannce(path: Path) -> StoredCameras:
    """The cameras of a `*_dannce.mat`, or of a folder with a `*_params.mat` for each."""
    variables = {} if path.is_dir() else _variables(path)
    if "params" not in variables:
        cameras = read_each(_camera_files(path), lambda each: _camera(_variables(each)))
    else:
        entries = np.ravel(variables["params"])
        check_count(len(entries))
        numbered = [f"Camera{n + 1}" for n in range(len(entries))]
        names: Iterable[Any] = np.ravel(variables.get("camnames", numbered))
        cameras = [(str(n).strip(), _camera(e)) for n, e in zip(names, entries, strict=True)]
    return StoredCameras(cameras, "mm", "z", sized=False)
