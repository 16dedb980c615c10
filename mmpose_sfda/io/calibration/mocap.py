"""The calibration files of marker systems: Qualisys and Vicon. Both are in mm, with z up."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.calibration.table import CALIBRATIONS, StoredCameras, check_count, mentions

_SUBPIXELS = 64  # Qualisys counts so many to a pixel
_FIT_WITHIN = 0.05  # pixels: a lens model that comes so near to Vicon's needs no more terms


class _Listed(NamedTuple):
    name: str
    element: Element
    films: bool  # whether it is a video camera
    calibrated: bool


def _root(path: Path) -> Element:
    # Only numbers and serials are read, so the encoding of a remark or a path does not matter.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "<!ENTITY" in text:
        raise ValueError("entities are not read")
    return ElementTree.fromstring(text.strip())


def _child(element: Element, tag: str) -> dict[str, str]:
    if (child := element.find(tag)) is None:
        raise ValueError(f"a camera has no <{tag}>")
    return child.attrib


def _stored(listed: Sequence[_Listed], read: Callable[[Element], Camera]) -> StoredCameras:
    """The video cameras or, where those make no rig, all."""
    filming = [each for each in listed if each.films]
    chosen = filming if len(filming) > 1 else listed
    check_count(len(chosen))
    cameras = [(each.name, read(each.element)) for each in chosen if each.calibrated]
    return StoredCameras(cameras, "mm", "z", True, [c.name for c in chosen if not c.calibrated])


def _qualisys_camera(element: Element) -> Camera:
    lens, pose, view = (_child(element, tag) for tag in ("intrinsic", "transform", "fov_video"))
    fx, fy, cx, cy = (
        float(lens[key + axis]) / _SUBPIXELS
        for key in ("focalLength", "centerPoint")
        for axis in "UV"
    )
    left, top, right, bottom = (float(view[side]) for side in ("left", "top", "right", "bottom"))
    # The terms are OpenCV's, and have no unit. The file spells "tangental" so.
    terms = [lens[f"{kind}Distortion{n}"] for kind in ("radial", "tangental") for n in "12"]
    # Its cameras look along -z, with y up.
    rotation = np.array([[pose[f"r{i}{j}"] for j in "123"] for i in "123"], float)
    rotation[1:] *= -1
    return Camera.of(
        [[fx, 0, cx - left], [0, fy, cy - top], [0, 0, 1]],
        rotation,
        -rotation @ np.array([pose[axis] for axis in "xyz"], float),
        (right - left + 1, bottom - top + 1),
        [*terms, lens.get("radialDistortion3", 0)],
    )


@CALIBRATIONS.register(
    "Qualisys", ".txt", ".qca", ".xml", recognise=lambda path: mentions(path, b"<fov_video")
)
def read_qualisys(path: Path) -> StoredCameras:
    """The cameras of a .qca.txt that QTM exported, named by their serial numbers."""
    listed = [
        _Listed(
            each.attrib["serial"],
            each,
            any(word in each.get("model", "").lower() for word in ("video", "hybrid", "210")),
            each.get("active") != "0" and each.get("calibrated", "").lower() != "false",
        )
        for each in _root(path).iterfind(".//cameras/camera")
    ]
    return _stored(listed, _qualisys_camera)


def _opencv_terms(vicon: Sequence[float], focal: float, reach: float) -> list[float]:
    """OpenCV's 8 distortion terms for a lens of Vicon's, fitted out to a radius of `reach` pixels.

    Vicon's polynomial is in pixels and removes the distortion. OpenCV's is at depth 1 and adds it.
    """
    raw = np.linspace(0, reach, 200)[1:]
    ideal = raw * np.polynomial.polynomial.polyval(raw**2, [1, *vicon])
    if not (np.isfinite(ideal).all() and ideal[0] > 0 and focal > 0):
        raise ValueError("a lens has impossible numbers")
    unfolded = np.logical_and.accumulate(np.diff(ideal, prepend=0) > 0)
    raw, ideal = raw[unfolded, None], ideal[unfolded, None]
    powers = (ideal / focal) ** [2, 4, 6]
    design, fits = np.hstack([ideal * powers, -raw * powers]), []
    for count in (3, 4, 5, 6):  # the numerator's terms, then ever more of the denominator's
        terms = np.pad(np.linalg.lstsq(design[:, :count], raw - ideal)[0], ((0, 6 - count), (0, 0)))
        above, below = 1 + powers @ terms[:3], 1 + powers @ terms[3:]
        if (below > 0).all():  # so there is no pole inside the image
            off = np.abs(ideal * above / below - raw).max()
            fits.append((max(off, _FIT_WITHIN), count, terms.ravel().tolist()))
    k1, k2, *rest = min(fits)[2]
    return [k1, k2, 0, 0, *rest]


def _vicon_camera(element: Element) -> Camera:
    frames = [each.attrib for each in element.iterfind("KeyFrames/KeyFrame")]
    if len({(each["POSITION"], each["ORIENTATION"]) for each in frames}) > 1:
        raise ValueError(f"camera {element.get('DEVICEID')} moves during the trial")
    frame = element.attrib | frames[0]
    size, centre, position, quaternion = (
        np.array(frame[key].split(), float)
        for key in ("SENSOR_SIZE", "PRINCIPAL_POINT", "POSITION", "ORIENTATION")
    )
    # VICON_RADIAL2 starts with the model's name, and the principal point once more.
    terms = frame.get("VICON_RADIAL2", "").split()[3:] or frame["VICON_RADIAL"].split()
    aspect = float(frame.get("PIXEL_ASPECT_RATIO", 1))
    aspect *= float(frame.get("PIXEL_ASPECT_RATIO_CORRECTION", 1))
    focal, rotation = float(frame["FOCAL_LENGTH"]), Rotation.from_quat(quaternion).as_matrix()
    reach = np.linalg.norm(np.maximum(centre, size - centre) * [1, aspect])
    return Camera.of(
        [[focal, 0, centre[0]], [0, focal / aspect, centre[1]], [0, 0, 1]],
        rotation,
        -rotation @ position,
        size,
        _opencv_terms([float(term) for term in terms], focal, reach),
    )


@CALIBRATIONS.register("Vicon", ".xcp")
def read_vicon(path: Path) -> StoredCameras:
    """The cameras of Nexus, Shogun or Tracker, named by their device ids."""
    listed = [
        _Listed(
            each.attrib["DEVICEID"],
            each,
            each.get("ISDV", "0") != "0" or "video" in each.get("TYPE", "").lower(),
            each.find("KeyFrames/KeyFrame") is not None,
        )
        for each in _root(path).iterfind("Camera")
    ]
    return _stored(listed, _vicon_camera)
