"""Many poses of any skeleton, from a few real ones and from the generator."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial.transform import Rotation

from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.skeletons.names import match_names
from mmpose_sfda.synthetic.bodies import AGILE_HUMAN, QUADRUPED

_BENDS, _BEND_DEGREES = 3, 25


def _median(values: np.ndarray, axis: int | None = 0) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a joint that no pose has
        return np.nanmedian(values, axis=axis)


def _distances(poses: np.ndarray) -> np.ndarray:
    some = evenly(poses, min(500, 10**7 // poses.shape[1] ** 2))
    return np.linalg.norm(some[:, :, None] - some[:, None], axis=-1)


def confident(joints: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Those of (N, K, 3) triangulated poses that are mostly sure, with NaN for their other joints.

    Sure is relative to the take, since 2D models score on different scales.
    """
    sure = (
        (scores > 0) & (scores >= 0.6 * _median(scores[scores > 0])) & np.isfinite(joints[..., 0])
    )
    sure &= sure.sum(axis=0) >= 0.05 * len(sure)
    whole = sure.sum(axis=1) >= max(2, sure.any(axis=0).sum() / 2)
    return np.where(sure[..., None], joints, np.nan)[whole]


def generated(
    names: Sequence[str], count: int, like: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """(count, K, 3) poses as large and as high up as those `like`, if there are any.

    A keypoint that the generator lacks is NaN. It must have 12 of them, or half, or this is None.
    """
    for body in (AGILE_HUMAN, QUADRUPED):
        places = match_names(names, body.joints)
        if sum(place is not None for place in places) >= min(12, len(names) / 2):
            break
    else:
        return None
    made = np.pad(body.poses(count, rng), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    made[..., 2] -= np.nanmin(made[..., 2], axis=1, keepdims=True) - 30
    made = made[:, [-1 if place is None else place for place in places]]
    if len(like):
        lengths = _median(_distances(made))
        made *= _median(_median(_distances(like)) / np.where(lengths > 0, lengths, np.nan), None)
        made[..., 2] += _median(_median(like[..., 2]) - _median(made[..., 2]))
    return made


def limbs(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A skeleton's tree, found as the pairs of joints that stay near and equally far apart.

    Returns:
        (K,) each joint's parent, and (K, K) whether each joint carries each other.
    """
    distances = _distances(poses)
    length = _median(distances)
    cost = np.nan_to_num(_median(np.abs(distances - length)) + 0.1 * length, nan=1e9) + 1e-9
    root = int(np.nan_to_num(length, nan=np.nanmax(length)).sum(axis=1).argmin())
    order, parents = breadth_first_order(minimum_spanning_tree(cost), root, directed=False)
    parents[root] = root
    carries = np.eye(len(order), dtype=bool)
    for joint in order[::-1]:
        carries[parents[joint]] |= carries[joint]
    return parents, carries


def varied(
    poses: np.ndarray, count: int, mirror: Sequence[int], rng: np.random.Generator
) -> np.ndarray:
    """(count, K, 3) of `poses`: half of them mirrored, and most with a few limbs bent."""
    parents, carries = limbs(poses)
    made, rows = poses[rng.integers(len(poses), size=count)], np.arange(count)
    weight = carries.sum(axis=1).clip(max=3) * (parents != np.arange(len(parents)))
    for _ in range(_BENDS):
        joint = rng.choice(len(parents), count, p=weight / weight.sum())
        pivot = made[rows, parents[joint], None]
        angle = np.deg2rad(_BEND_DEGREES) * rng.uniform(-1, 1.5, (count, 1)).clip(0)
        turn = Rotation.from_rotvec(angle * rng.normal(size=(count, 3))).as_matrix()
        bent = (made - pivot) @ turn + pivot
        made = np.where(carries[joint, :, None] & np.isfinite(pivot), bent, made)
    if list(mirror) != sorted(mirror):
        made[::2] = made[::2, mirror] * [-1, 1, 1]
    return made
