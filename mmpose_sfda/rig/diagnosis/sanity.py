"""Compares the size of each camera's footage with the calibration, and fits the camera to it."""

from collections.abc import Mapping

import torch

from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.rig.diagnosis.diagnosis import Fault

MENDED = "rescaled", "turned"  # the kinds of fault after which a rig is sound
_SAME = 0.01  # by which two sizes or shapes may differ, as 1080 rows that are padded to 1088 do
_STEEP, _CLEARLY = 0.25, 2  # how far a camera's rows must rise, and how much more than its columns


def _upright(camera: Camera) -> Camera | None:
    """The camera of the same images after the quarter turn that stands them upright.

    There is none unless the camera clearly lies on its side.
    """
    rows_rise, columns_rise = camera.rotation[:2, 2].tolist()
    if abs(rows_rise) < max(_STEEP, _CLEARLY * abs(columns_rise)):
        return None
    clockwise = torch.tensor([[0.0, -1], [1, 0]])
    turn, middle = clockwise if rows_rise < 0 else clockwise.T, (camera.size - 1) / 2
    # The turned camera matrix is split into a new one and a roll, which skew keeps from being 90°.
    turned = turn @ torch.tensor(camera.matrix)[:2, :2]
    down = turned[1] / turned[1].norm()
    roll = torch.stack([clockwise.T @ down, down])
    matrix = turned @ roll.T
    spin, terms = torch.block_diag(roll, torch.ones(1, 1)), camera.distortion.clone()
    if not camera.fisheye:
        terms[[3, 2]] = roll @ terms[[3, 2]]  # (p2, p1) is a vector in the image
    return camera._replace(
        rotation=spin @ camera.rotation,
        translation=spin @ camera.translation,
        focal=matrix.diagonal(),
        skew=matrix[0, 1:] / matrix[0, 0],
        principal=turn @ (camera.principal - middle) + middle.flip(0),
        distortion=terms,
        size=camera.size.flip(0),
    )


def _zoom(camera: Camera, size: tuple[int, int]) -> torch.Tensor | None:
    """(2,) from the camera's images to those of `size`, if they have the same shape."""
    zoom = torch.tensor(size) / camera.size
    if (zoom - 1).abs().max() < _SAME:
        return torch.ones(2)
    return zoom if abs(zoom[0] / zoom[1] - 1) < _SAME else None


def _fitted(camera: Camera, size: tuple[int, int]) -> tuple[Camera, str | None, str]:
    """The camera of footage of that `size`, with the kind of fault and what to say of it."""
    if (zoom := _zoom(camera, size)) is not None:
        if (zoom == 1).all():
            return camera, None, ""
        said = "it was resized. Its camera matrix is scaled to fit."
        return camera.resized(zoom), "rescaled", said
    if _zoom(camera, size[::-1]) is None:
        return camera, "resized", "it was cropped or resized. Use the original footage."
    if (upright := _upright(camera)) is None:
        return camera, "rotated", "it is rotated. Turn it back."
    said = "the camera lies on its side, so its calibration is turned upright to fit."
    return _fitted(upright, size)[0], "turned", said


def size_faults(rig: Rig, sizes: Mapping[str, tuple[int, int]]) -> tuple[list[Fault], Rig]:
    """Cameras whose footage has another size than was calibrated, and the rig as it fits that."""
    faults, cameras = [], {name: rig.cameras.take(view) for view, name in enumerate(rig.names)}
    for name, size in sizes.items():
        facts = "Camera {} was calibrated at {:.0f}x{:.0f}, but its footage is {}x{}".format(
            name, *cameras[name].size, *size
        )
        cameras[name], kind, said = _fitted(cameras[name], size)
        if kind:
            faults.append(Fault(kind, (name,), f"{facts}: {said}"))
    return faults, Rig.of(cameras)
