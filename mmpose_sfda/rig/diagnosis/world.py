"""Judges a calibration's scale and up axis, on which its views agree even if they are wrong."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.calibration import Calibration
from mmpose_sfda.io.calibration.world import UNITS, UP_AXES
from mmpose_sfda.multiview.calibration.world import Similarity, floor_of, stature
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.names import canonical, is_human

_HEIGHTS = 1300.0, 2150.0  # millimetres, of people from about nine years old
_HEIGHT_ERROR = 0.1  # by which a height that is measured may miss one that is given
_RIGS = 30.0, 300_000.0  # millimetres between the farthest two cameras
_MOST_TILT, _STOOP, _LYING = 6.0, 20.0, 45.0  # degrees
_CLEAR_ROLL = 0.04  # radians by which cameras must be more level one way to count as evidence
_STRAIGHT, _FEWEST_STANDING = 0.95, 5
_SPINE = "shoulder", "hip", "knee", "ankle"  # in one line, in a body that stands
_Z = torch.tensor([0.0, 0.0, 1.0])


class Tilt(NamedTuple):
    """How a calibration's world lies against the people in it."""

    up: Tensor  # (3,) a unit vector
    floor: float | None  # its height along that, if the tilt is sure enough to be undone

    def levelled(self, cameras: Camera) -> Camera:
        """The cameras in a world that is turned just enough to be level, with its floor at 0."""
        turn = Rotation.align_vectors(_Z.numpy(), self.up.numpy())[0].as_matrix()
        return Similarity(1, turn, np.array([0, 0, -(self.floor or 0)])).cameras(cameras)


def height_of(joints: Tensor, names: Sequence[str]) -> float | None:
    """The typical standing height of (N, K, 3) bodies, if they are people who show their limbs."""
    height = stature(joints.numpy(), names) if len(joints) and is_human(names) else np.nan
    return height if np.isfinite(height) else None


def scale_faults(
    calibration: Calibration, measured: float | None, given: float | None
) -> Iterator[Fault]:
    """What people's height in millimetres or, without it, the rig's width shows of its scale."""
    everyone, units = calibration.rig.names, calibration.units
    if measured is None:
        apart = float(torch.pdist(calibration.rig.cameras.position).max())
        if not _RIGS[0] < apart < _RIGS[1]:
            message = (
                f"The unit seems wrong: read in {units}, the cameras are at most {apart:.4g} mm "
                "apart. Give --units."
            )
            yield Fault("unit", everyone, message)
        return
    least, most = (given / (1 + _HEIGHT_ERROR), given * (1 + _HEIGHT_ERROR)) if given else _HEIGHTS
    if least < measured < most:
        return
    facts = f"read in {units}, people are {measured / 1000:.3g} m tall"
    if fitting := [u for u in UNITS if least < measured * UNITS[u] / UNITS[units] < most]:
        message = f"The unit seems wrong: {facts}. Give --units={fitting[0]}."
        yield Fault("unit", everyone, message, option="units")
    else:
        message = (
            f"The scale seems wrong: {facts}{f', not {given / 1000:.3g} m' if given else ''}, and "
            "no other unit explains that. Calibrate with the board's true size."
        )
        excuse = "" if given else " If they really are, tell `rig check` so with --height."
        yield Fault("unit", everyone, message + excuse)


def _roll(cameras: Camera, up: Tensor) -> float:
    """By about how many radians the cameras' images are askew. A camera may lie on its side."""
    return float((cameras.rotation[:, :2] @ up).prod(dim=1).abs().mean())


def _degrees(first: Tensor, second: Tensor) -> float:
    return float((first @ second).clamp(-1, 1).acos().rad2deg())


def tilt_of(cameras: Camera, joints: Tensor, names: Sequence[str], height: float) -> Tilt | None:
    """The world's tilt, if (N, K, 3) people of that `height` show one.

    People may lean or lie down, and cameras may be askew, so it takes both to tell.
    """
    parts = [f"{side}_{part}" for part in _SPINE for side in ("left", "right")]
    line = convert(joints, [canonical(name) for name in names], parts).unflatten(1, (4, 2)).mean(2)
    axes = line[:, 0] - line[:, 3]
    standing = axes.norm(dim=-1) > _STRAIGHT * line.diff(dim=1).norm(dim=-1).sum(dim=1)
    stand = bool(standing.sum() >= _FEWEST_STANDING)
    axes = axes[standing] if stand else line[:, 0] - line[:, 1]
    up = F.normalize(F.normalize(axes, dim=-1).nanquantile(0.5, dim=0), dim=0)
    if not _degrees(up, _Z) > (_MOST_TILT if stand else _STOOP):
        return None
    floor = None
    if stand:
        normal, floor = floor_of(joints[standing].numpy(), names, height)
        up = torch.tensor(normal).float()
    tops, gain = -cameras.rotation[:, 1].mean(dim=0), _roll(cameras, _Z) - _roll(cameras, up)
    if (lean := _degrees(up, _Z)) < _MOST_TILT:
        return None
    if gain > _CLEAR_ROLL:
        return Tilt(up, floor if _roll(cameras, up) < 2 * _CLEAR_ROLL else None)
    if lean < _LYING:  # cameras that face one way are as level before as after
        return Tilt(up, None) if stand and gain > -_CLEAR_ROLL / 4 else None
    # The cameras' tops side with the people, and are as level that way or else point down.
    toppled = tops @ up > tops @ _Z and (gain > -_CLEAR_ROLL or tops @ _Z < -0.3)
    return Tilt(up, None) if toppled else None


def tilt_fault(calibration: Calibration, tilt: Tilt) -> Fault:
    """Of the kind `up` if another axis cures it, and else `tilted`."""
    everyone, given = calibration.rig.names, calibration.up
    own = UP_AXES[given].T @ tilt.up.numpy()
    likely = max(UP_AXES, key=lambda axis: UP_AXES[axis][2] @ own)
    left = _degrees(torch.tensor(UP_AXES[likely][2]).float(), torch.tensor(own).float())
    if likely != given and (left < 2 * _MOST_TILT or tilt.floor is None):
        message = f"People do not stand upright with {given} as up. Give --up={likely}."
        return Fault("up", everyone, message, option="up")
    message = f"The world is tilted: people lean by {_degrees(tilt.up, _Z):.0f}° from {given}. "
    if tilt.floor is not None:
        message += "`rig predict` and `rig train` level it by the people, with the floor at 0. "
    return Fault(
        "tilted", everyone, message + "`rig calibrate --calibration FILE` writes a level one."
    )
