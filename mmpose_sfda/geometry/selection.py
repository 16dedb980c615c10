"""Which poses to have labelled: doubtful ones that are unlike each other."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

_PAIRS = 200  # of keypoints, whose distances describe a pose's shape


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 0 for the least to 1 for the most. NaN stays."""
    return (rankdata(values, nan_policy="omit") - 0.5) / max(1, np.isfinite(values).sum())


def _oddness(xy: np.ndarray) -> np.ndarray:
    """(N,) how far each pose's proportions are from the usual ones, in their own spreads."""
    first, second = np.triu_indices(xy.shape[1], 1)
    if len(first) < 2:
        return np.full(len(xy), np.nan)
    step = len(first) // _PAIRS + 1
    spans = np.stack(
        [np.linalg.norm(xy[:, a] - xy[:, b], axis=1) for a, b in zip(first[::step], second[::step])]
    )
    spans /= spans.mean(axis=0).clip(1e-6)
    away = abs(spans - np.median(spans, axis=1, keepdims=True))
    return (away / np.median(away, axis=1, keepdims=True).clip(1e-3)).mean(axis=0)


def _jumps(xy: np.ndarray, tracks: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(N,) how far each pose is from the mean of its two neighbours in time; NaN without them."""
    order = np.lexsort((frames, tracks))
    xy, tracks, frames = xy[order], tracks[order], frames[order]
    between = (tracks[2:] == tracks[:-2]) & (frames[2:] - frames[:-2] == 2)
    away = np.linalg.norm(xy[1:-1] - (xy[2:] + xy[:-2]) / 2, axis=-1).mean(axis=1)
    jumps = np.full(len(xy), np.nan)
    jumps[order[1:-1][between]] = away[between]
    return jumps


def doubts(poses: np.ndarray, tracks: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """(N,) from 0 to 1: how likely each of (N, K, 3) poses is to be among the worst.

    It is the mean rank of three signs: low scores, odd proportions and a jump in time.

    Args:
        tracks: (N,) the same number for the poses of one body in one video.
        frames: (N,) their frame numbers.
    """
    xy = poses[..., :2]
    signs = -poses[..., 2].mean(axis=1), _oddness(xy), _jumps(xy, tracks, frames)
    return np.nanmean([_ranks(sign) for sign in signs], axis=0)


def worst_of_each_part(doubt: np.ndarray, count: int) -> np.ndarray:
    """The index of the most doubtful item in each of at most `count` equal runs of items."""
    parts = np.array_split(np.arange(len(doubt)), min(count, len(doubt)))
    return np.array([part[doubt[part].argmax()] for part in parts])


def covering(features: list[np.ndarray], weights: np.ndarray, count: int) -> list[int]:
    """`count` items that stand for the most weight: greedy facility location, the best first.

    A heavy item that is like many other heavy ones comes first, and those then count for little.

    Args:
        features: Several (N, D) descriptions of the items, which get an equal say.
        weights: (N,) all above 0.

    Example:
        >>> covering([np.array([[0], [0.1], [5], [5.1]])], np.array([1, 0.9, 0.5, 0.4]), 2)
        [0, 2]
    """
    tables = (cdist(each, each, "sqeuclidean") for each in features)
    apart = np.sum([table / max(table.mean(), 1e-12) for table in tables], axis=0)
    share = min(len(weights) // count, len(weights) - 1)  # how many items each choice stands for
    reach = max(float(np.median(np.partition(apart, share, axis=1)[:, share])), 1e-6)
    alike, covered = np.exp(-apart / reach).astype(np.float32), np.zeros(len(weights), np.float32)
    chosen: list[int] = []
    for _ in range(min(count, len(weights))):
        gains = weights * ((alike - covered).clip(0) @ weights)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, alike[chosen[-1]])
    return chosen
