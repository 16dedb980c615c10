"""What labelled poses show of a kind of body: its size, its symmetry, and how it lies."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from mmpose_sfda.skeletons.names import mirror_order, sides

_MOST_POSES = 300  # that a table of distances is made of
_FEWEST_POSES, _ALIGNED, _LOPSIDED = 8, 0.7, 0.6


def _mean(values: np.ndarray) -> np.ndarray:
    """Over the first axis, of the values that are known."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanmean(values, axis=0)


def _distances(xy: np.ndarray) -> np.ndarray:
    """(K, K) the mean distance between two keypoints; NaN if no pose has both."""
    some = xy[:: len(xy) // _MOST_POSES + 1]
    return np.array(
        [_mean(np.linalg.norm(some - some[:, [k]], axis=-1)) for k in range(xy.shape[1])]
    )


def lengths(xy: np.ndarray) -> np.ndarray:
    """(N,) about the largest distance within each of (N, K, 2) poses. NaN is no keypoint."""
    angles = np.arange(8) * np.pi / 8
    along = xy @ np.stack([np.cos(angles), np.sin(angles)])
    return (np.nanmax(along, axis=1) - np.nanmin(along, axis=1)).max(axis=1)


def can_mirror(names: Sequence[str], xy: np.ndarray) -> bool:
    """Whether a mirrored picture shows such a body too, once its left and right twins swap.

    It does not if a keypoint with no twin has a side, by its name or by where it lies.

    Example:
        >>> can_mirror(["nose", "earL", "earR"], np.array([[[0, 0], [-1, 1], [1, 1]]]))
        True
    """
    twins, own = np.array(mirror_order(names)), np.arange(len(names))
    alone, sided = twins == own, np.array(sides(names))
    if alone.all() or (twins[twins] != own).any() or (sided[alone] != "").any():
        return False
    left = np.flatnonzero(sided == "left")
    apart = _distances(xy)
    # From -1 for a keypoint that lies on the left twin, to 1 for one on the right.
    leaning = (apart[left] - apart[twins[left]]) / apart[left, twins[left], None].clip(1e-6)
    return not (abs(_mean(leaning[:, alone])) > _LOPSIDED).any()


def keeps_its_axis(xy: np.ndarray) -> bool:
    """Whether the bodies lie along one line of the picture, as in most views from the side."""
    apart = np.nan_to_num(_distances(xy))
    first, second = np.unravel_index(apart.argmax(), apart.shape)
    x, y = (xy[:, first] - xy[:, second]).T
    angles = np.arctan2(y, x)[np.isfinite(x)]
    return bool(len(angles) >= _FEWEST_POSES and abs(np.exp(2j * angles).mean()) > _ALIGNED)


def nearest_links(xy: np.ndarray) -> list[tuple[int, int]]:
    """The shortest links that join all keypoints, by index, to draw a skeleton that has none."""
    tree = minimum_spanning_tree(np.nan_to_num(_distances(xy)))
    return sorted(zip(*(ends.tolist() for ends in tree.nonzero())))
