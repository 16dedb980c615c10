"""Steadies a body's joints over time."""

import numpy as np

REACH = 3  # in sigmas: a farther frame has no say
_RIDGE = np.diag([1e-9, 1e-2, 1e-2])  # so that one or two frames give a fit too


def smoothed(times: np.ndarray, joints: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(K, D) at time 0, from (T, K, D) joints with (T, K) scores, at (T,) `times` in sigmas.

    It fits a parabola, which lags less than an average at a track's ends, and flattens a swing
    less. Near and sure frames weigh most, and NaN not at all.
    """
    weights = (np.exp(-0.5 * times**2)[:, None] * scores**2 * np.isfinite(joints[..., 0])).T
    weights = weights / weights.sum(axis=1, keepdims=True).clip(1e-30)
    powers = np.vander(times, 3, increasing=True)
    weighted = powers.T * weights[:, None]
    known = np.nan_to_num(joints).transpose(1, 0, 2)
    return np.linalg.solve(weighted @ powers + _RIDGE, weighted @ known)[:, 0]
