"""Measures a body from its own track: its bones, how briskly it moves, and how noisy it is."""

from typing import NamedTuple

import numpy as np
import torch

_MEDIAN_SQUARE = 2.37  # of the length of a standard normal vector in 3D
_LAGS, _SUDDEN_LAGS = (16, 8, 4, 2), (1, 2, 4)
_EVIDENT = 3  # standard deviations
_BONES_A_JOINT, _BONE_FRAMES = 6, 100


def median(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The lower median of the values that are not NaN. Where there is none, it is NaN."""
    if not values.shape[axis]:
        return np.full(np.delete(values.shape, axis), np.nan)
    return torch.from_numpy(values).nanmedian(dim=axis).values.numpy()


def _squared_bends(frames: np.ndarray, joints: np.ndarray, lag: int) -> tuple[np.ndarray, ...]:
    """The (N,) rows with no frame missing within `lag`, and their (N, K) second differences."""
    rows = lag + np.flatnonzero(frames[2 * lag :] - frames[: -2 * lag] == 2 * lag)
    return rows, np.square(joints[rows - lag] - 2 * joints[rows] + joints[rows + lag]).sum(axis=-1)


def evident_acceleration(frames: np.ndarray, joints: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """(T, K) the acceleration that (T, K, 3) joints show beyond doubt, given their (T, K) noise."""
    squares, variances = np.zeros(noise.shape), noise**2
    for lag in _SUDDEN_LAGS:
        rows, bends = _squared_bends(frames, joints, lag)
        doubt = 3 * (variances[rows - lag] + 4 * variances[rows] + variances[rows + lag])
        squares[rows] = np.fmax(squares[rows], (bends - _EVIDENT**2 * doubt) / 3 / lag**4)
    return np.sqrt(squares)


def noise_and_acceleration(
    frames: np.ndarray, joints: np.ndarray, most_noise: float = np.inf
) -> tuple[float, np.ndarray]:
    """Split a track's unsteadiness into noise and movement, by Allan's variances.

    A second difference over k frames has a variance of 6 noise² + (2k³ + k) / 3 acceleration².
    Each joint takes the least k at which its movement stands out.

    Args:
        frames: (T,) rising frame numbers. No difference spans a missing one.
        joints: (T, K, 3), with NaN where unknown.
        most_noise: What is known of the noise from elsewhere. The rest is movement.

    Returns:
        Standard deviations along an axis: of a typical joint's noise, and of (K,) each joint's
        acceleration in a frame. They are NaN if no joint is known in three frames in a row.
    """

    def variance(lag: int) -> np.ndarray:
        return median(_squared_bends(frames, joints, lag)[1]) / _MEDIAN_SQUARE

    near = variance(1)
    moving = np.full_like(near, np.nan)
    for lag in _LAGS:
        far = variance(lag)
        estimate = np.maximum(far - near, 0.1 * near) / ((2 * lag**3 + lag) / 3 - 1)
        moving = np.where((far > 3 * near) | np.isnan(moving), estimate, moving)
    moving = np.fmax(np.where(np.isnan(moving), near, moving), near - 6 * most_noise**2)
    noise = np.minimum(median(np.maximum(near - moving, 0.1 * near)) / 6, most_noise**2)
    return float(np.sqrt(noise)), np.sqrt(np.where(np.isnan(moving), median(moving), moving))


class Bones(NamedTuple):
    """Pairs of joints that stay about equally far apart."""

    ends: np.ndarray  # (B, 2)
    lengths: np.ndarray  # (B,)
    spreads: np.ndarray  # (B,) the standard deviation of each length

    @classmethod
    def of(cls, joints: np.ndarray) -> Bones:
        """Each joint's nearest and steadiest partners in (T, K, 3) poses, with NaN for unknown."""
        some = joints[:: max(1, len(joints) // _BONE_FRAMES)]
        bones = {}
        for joint in range(joints.shape[1]):
            distances = np.linalg.norm(some - some[:, joint, None], axis=-1)
            lengths = median(distances)
            spreads = 1.48 * median(np.abs(distances - lengths))
            costs = np.where(lengths > 0, spreads + 0.05 * lengths, np.nan)
            for other in np.argsort(costs)[: min(_BONES_A_JOINT, np.isfinite(costs).sum())]:
                bones[min(joint, other), max(joint, other)] = lengths[other], spreads[other]
        ends, sizes = np.array(list(bones), int), np.array(list(bones.values()))
        return cls(ends.reshape(-1, 2), *sizes.reshape(-1, 2).T)
