"""Fills the gaps in a body's trajectories, with limbs that keep their lengths."""

from collections.abc import Sequence

import numpy as np


def _interpolated(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(T, D) values, linear between the (T,) `known` frames and constant beyond them."""
    frames = np.arange(len(values))
    return np.stack([np.interp(frames, frames[known], each) for each in values[known].T], axis=1)


def _limb(offsets: np.ndarray) -> np.ndarray:
    """A limb's (T, 3) vectors, with direction and length interpolated apart where they are NaN."""
    known = np.isfinite(offsets[:, 0])
    if not known.any():
        return offsets
    lengths = _interpolated(np.linalg.norm(offsets, axis=1, keepdims=True), known)
    chords = _interpolated(offsets, known)
    return chords * lengths / np.linalg.norm(chords, axis=1, keepdims=True).clip(1e-9)


def fill_gaps(points: np.ndarray, links: Sequence[tuple[int, int]]) -> None:
    """Replace, in place, the NaN in (T, K, 3) `points` of the joints of a tree.

    A hidden joint travels with its neighbour in the tree, while the limb between them turns from
    where it was last seen to where it is next seen. A hidden body travels in a straight line.
    Known points are not changed, and a joint that is never known stays NaN.

    Args:
        links: The tree, as (parent, child), in an order in which parents come first.

    Example:
        >>> arm = np.array([[[0, 0, 0], [0, 0, 3]], [[5, 0, 0], [np.nan] * 3]])
        >>> fill_gaps(arm, [(0, 1)])
        >>> arm[1, 1].tolist()
        [5.0, 0.0, 3.0]
    """
    ever = np.isfinite(points[..., 0]).any(axis=0)
    joints = [joint for link in links for joint in link if ever[joint]]
    if not joints:
        return
    # A joint that is never known hands its children to the nearest above it that is.
    root = joints[0]
    above: dict[int, int] = {}
    for parent, child in links:
        above[child] = parent if ever[parent] else above.get(parent, root)
    tree = [(parent, child) for child, parent in above.items() if ever[child] and child != root]

    def spread(pairs: Sequence[tuple[int, int]]) -> None:
        for source, target in pairs:
            if (hidden := np.isnan(points[:, target, 0])).any():
                limb = _limb(points[:, target] - points[:, source])
                points[hidden, target] = (points[:, source] + limb)[hidden]

    spread(tree)
    spread([(child, parent) for parent, child in reversed(tree)])
    points[:, root] = _interpolated(points[:, root], np.isfinite(points[:, root, 0]))
    spread(tree)
