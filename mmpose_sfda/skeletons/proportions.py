"""Tests whether 2D poses have a person's proportions under a given set of keypoint names.

Files that name no keypoints leave only their number, which several layouts may share. Under the
wrong one, a "forearm" runs from an eye to a knee. The test needs no calibration, so it also works
on a rig whose calibration is at fault.
"""

from collections.abc import Sequence

import numpy as np

from mmpose_sfda.skeletons.layout import Layout

_CONFIDENT = 0.3  # keypoints under this score are left out
_FEWEST_BONES = 3  # that a pose must show, to give its scale

# Lengths in an adult's torsos. An image can shorten any of them, so the bounds are wide.
_BONES = {
    "*_shoulder-*_hip": 1.0,
    "*_shoulder-*_elbow": 0.58,
    "*_elbow-*_wrist": 0.5,
    "*_hip-*_knee": 0.82,
    "*_knee-*_ankle": 0.8,
}
_SHORTEST, _LONGEST = 0.3, 1.9  # of a bone, as multiples of the above
_AT_MOST = {
    "nose-*_eye": 0.5,
    "*_eye-*_ear left_eye-right_eye left_ear-right_ear": 0.6,
    "mid_hip-*_hip hip-*_hip": 0.6,
    "*_ankle-*_heel *_big_toe-*_small_toe *_wrist-*_hand_root": 0.5,
    "*_ankle-*_big_toe left_hip-right_hip head-nose head_top-nose": 0.9,
    "neck-*_shoulder upper_neck-*_shoulder": 0.9,
    "left_shoulder-right_shoulder nose-*_shoulder": 1.4,
}


def _lengths(poses: np.ndarray, names: Sequence[str], table: dict[str, float]) -> tuple:
    """The (N, L) lengths of those links in `table` that `names` has, and their (L,) values."""
    links = [
        (names.index(a), names.index(b), value)
        for chains, value in table.items()
        for a, b in Layout.of("", chains.replace("-", " "), chains).links
        if a in names and b in names
    ]
    first, second, values = (np.array(each) for each in zip(*links))
    xy = np.where(poses[..., 2:] >= _CONFIDENT, poses[..., :2], np.nan)
    return np.ma.masked_invalid(np.linalg.norm(xy[:, first] - xy[:, second], axis=-1)), values


def has_human_proportions(poses: np.ndarray, names: Sequence[str]) -> bool:
    """Whether (N, K, 3) poses of x, y and score look like people if their keypoints are `names`.

    Each pose is scaled by its limbs. Every link's median length must then lie within its bounds.
    Links that few poses show are not judged, and the arms alone are enough.
    """
    bones, usual = _lengths(poses, names, _BONES)
    bones = bones / usual
    usable = (bones.count(axis=1) >= _FEWEST_BONES) & (bones.sum(axis=1).filled(0) > 0)
    if not usable.any():
        return False
    scale = bones[usable].mean(axis=1, keepdims=True)

    def typical(lengths: np.ma.MaskedArray) -> np.ndarray:
        rare = lengths.count(axis=0) < 0.1 * len(lengths)
        return np.ma.median(lengths / scale, axis=0).filled(np.nan) + np.where(rare, np.nan, 0)

    short, longest = _lengths(poses[usable], names, _AT_MOST)
    limbs = typical(bones[usable])
    limbs = limbs[np.isfinite(limbs)]
    return bool(
        len(limbs) >= 4
        and ((limbs > _SHORTEST) & (limbs < _LONGEST)).all()
        and not (typical(short) > longest).any()
    )
