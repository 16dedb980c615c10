"""Steadies a body's joints over time, in 2D or 3D, by local regression on parabolas."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from mmpose_sfda.geometry.tracking import body_sizes

REACH = 3  # in sigmas: a farther frame has no say
_RIDGE = np.diag([1e-9, 1e-2, 1e-2])  # so that one or two frames give a fit too
_SIGMAS = (0.5, 1, 2, 3.5)  # in frames. The first changes next to nothing.
_STRAY = 0.05  # of the body's size: a joint so far from the curve has half its say
_REWEIGHTINGS = 2
_JUDGED_OVER = 6  # the sigma, in frames, of the span over which one width is compared with another
_TOLERATED = 1.45  # a wider fit is taken if it predicts a left-out frame at most so much worse
_SURE, _UNSURE = 0.01, 1.0  # of the body's size: how far a joint may move at a score of 1, and 0
_FEWEST_FRAMES, _POINTS_AT_ONCE = 5, 1 << 15


def _parabolas(times: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(..., 3, D) the coefficients that fit (..., T, D) points at (T,) times in sigmas."""
    weights = weights * np.exp(-0.5 * times**2)
    weights /= weights.sum(axis=-1, keepdims=True).clip(1e-30)
    powers = np.vander(times, 5, increasing=True)
    moments = (weights @ powers)[..., np.add.outer(range(3), range(3))]
    return np.linalg.solve(moments + _RIDGE, powers[:, :3].T @ (weights[..., None] * points))


def smoothed(times: np.ndarray, joints: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(K, D) at time 0, from (T, K, D) joints with (T, K) scores, at (T,) `times` in sigmas.

    It fits a parabola, which lags less than an average at a track's ends, and flattens a swing
    less. Near and sure frames weigh most, and NaN not at all.
    """
    weights = (scores**2 * np.isfinite(joints[..., 0])).T
    return _parabolas(times, np.nan_to_num(joints).transpose(1, 0, 2), weights)[:, 0]


def _robust_fits(
    joints: np.ndarray, weights: np.ndarray, size: float, sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """(T, K, D) each frame's fit, and (T, K) how far the other frames alone would miss it."""
    reach = max(2, math.ceil(REACH * sigma))
    times, margin = np.arange(-reach, reach + 1) / sigma, [(reach, reach), (0, 0)]
    around = sliding_window_view(np.pad(joints, [*margin, (0, 0)]), len(times), 0).swapaxes(2, 3)
    around = around - joints[:, :, None]  # so that a joint with no weight stays where it is
    used = sure = sliding_window_view(np.pad(weights, margin), len(times), 0)
    for _ in range(_REWEIGHTINGS):
        misses = np.vander(times, 3, increasing=True) @ _parabolas(times, around, used) - around
        used = sure / (1 + np.einsum("...d,...d", misses, misses) / (_STRAY * size) ** 2)
    own, others = (_parabolas(times, around, w)[..., 0, :] for w in (used, used * (times != 0)))
    return joints + own, np.linalg.norm(others, axis=-1)


def _steadied(joints: np.ndarray, weights: np.ndarray, size: float) -> np.ndarray:
    fits, misses = map(np.array, zip(*(_robust_fits(joints, weights, size, s) for s in _SIGMAS)))
    misses = gaussian_filter1d(misses * np.sqrt(weights), _JUDGED_OVER, axis=1, truncate=REACH)
    worse = misses / misses.min(axis=0).clip(1e-30)
    # Each wider fit takes over gradually, so that a change of width leaves no step in the track.
    result = fits[0]
    for fit, share in zip(fits[1:], 1 / (1 + (worse[1:].clip(max=10) / _TOLERATED) ** 16)):
        result = result + share[..., None] * (fit - result)
    # Movement near half the frame rate looks like jitter. Only the model's confidence tells.
    moves, allowed = result - joints, size * (_SURE + _UNSURE * (1 - np.sqrt(weights)).clip(0) ** 2)
    return joints + moves / (np.linalg.norm(moves, axis=-1) / allowed).clip(1)[..., None]


def steadied(joints: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The (T, K, D) joints of consecutive frames, less their jitter and single stray frames.

    This is robust local regression. Cross-validation chooses its width for each joint at each
    time, so a joint that moves briskly, and is placed well, is left nearly as it is. NaN stays NaN.

    Args:
        scores: (T, K) confidence, from 0.

    Example:
        >>> walk = np.arange(9.0)[:, None, None] + [[0, 0], [0, 50]]
        >>> walk[4, 0, 0] += 30
        >>> steadied(walk, np.full((9, 2), 0.2))[3:6, 0, 0].round().tolist()
        [3.0, 4.0, 5.0]
    """
    known, result = np.isfinite(joints).all(axis=-1), joints.copy()
    if len(joints) < _FEWEST_FRAMES or not known.any():
        return result
    size = float(np.nanmedian(body_sizes(joints))) or np.inf  # a lone point has none
    margin = math.ceil(REACH * (_SIGMAS[-1] + _JUDGED_OVER))
    step = max(4 * margin, _POINTS_AT_ONCE // joints.shape[1])
    for start in range(0, len(joints), step):
        some = slice(max(0, start - margin), start + step + margin)
        weights = np.nan_to_num(scores[some]).clip(0.01) ** 2 * known[some]
        steady = _steadied(np.nan_to_num(joints[some]).astype(float), weights, size)
        result[start : start + step] = steady[start - some.start :][:step]
    return np.where(known[..., None], result, joints)
