"""Chooses what gives a solved rig its scale and its up axis, and says so."""

from collections.abc import Sequence

import numpy as np

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.multiview.calibration.world import (
    Similarity,
    floor_of,
    levelled,
    stature,
    unmoved,
    up_of_cameras,
)
from mmpose_sfda.skeletons.names import is_human

_ADULT, _ANYONE = 1700.0, (1300.0, 2150.0)  # millimetres
_BASELINE = 1000.0
_LEVEL = np.cos(np.deg2rad(4))  # a given world that is tilted less than this is kept


def _up(cameras: Camera, joints: np.ndarray, names: Sequence[str], tall: float) -> tuple:
    """Which way is up, the floor's height if it shows, and what that was told by."""
    up, floor = floor_of(joints, names, tall) if np.isfinite(tall) else (None, None)
    if up is None or np.isnan(up).any():
        return up_of_cameras(cameras), None, "the cameras, which are assumed to be level"
    return up, floor, "the people's posture" if floor is None else "the people's feet and posture"


def place_in_world(
    cameras: Camera,
    joints: np.ndarray,
    names: Sequence[str],
    height: float | None,
    given: Camera | None,
) -> tuple[Similarity, list[str]]:
    """The change to a world in millimetres with z up, and two sentences on what that rests on.

    Args:
        joints: (N, K, 3) bodies that the `cameras` saw, whose keypoints have those `names`.
        height: That of a typical person among them, or another body's length, in millimetres.
        given: Earlier cameras, whose world is kept unless `height` or the people contradict it.
    """
    tall = stature(joints, names) if is_human(names) else np.nan
    up, floor, by = _up(cameras, joints, names, tall)
    kept = None
    if given is not None and len(group := unmoved(cameras, given)) > 1:
        kept = Similarity.between(cameras.take(group), given.take(group))
    if height and np.isfinite(tall):
        scale, source = height / tall, f"people being {height / 1000:g} m tall"
    elif height:
        scale, source = (
            height / np.nanmedian(body_sizes(joints)),
            f"a body's length of {height:g} mm",
        )
    elif kept and not (kept.scale * tall < _ANYONE[0] or kept.scale * tall > _ANYONE[1]):
        scale, source = kept.scale, "the given calibration"
    elif np.isfinite(tall):
        scale = _ADULT / tall
        source = f"an assumption: that people are {_ADULT / 1000:g} m tall. Give --height to set it"
    else:
        scale = _BASELINE / float(np.linalg.norm(np.diff(cameras.position[:2].numpy(), axis=0)))
        source = "an assumption: that the first two cameras are 1 m apart. Give --height to set it"
    # People may lie or lean, so it takes their feet to overrule a given world.
    if kept and (floor is None or (kept.rotation @ up)[2] > _LEVEL):
        world = Similarity(scale, kept.rotation, kept.shift * scale / kept.scale)
        by = "the given calibration"
    else:
        world = levelled(cameras, joints, up, floor, scale)
    return world, [f"The scale comes from {source}.", f"The up axis comes from {by}."]
