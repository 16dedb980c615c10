"""Keeps each body's id from frame to frame, in 2D or 3D and at any scale."""

import numpy as np
from scipy.optimize import linear_sum_assignment

_FAR = 1e6


def body_sizes(poses: np.ndarray) -> np.ndarray:
    """(...,) the diagonal of the box round each of the (..., K, D) poses' known joints."""
    return np.linalg.norm(np.fmax.reduce(poses, axis=-2) - np.fmin.reduce(poses, axis=-2), axis=-1)


def mean_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) over the joints that both of two poses have; infinite if they share none."""
    distances = np.linalg.norm(first[:, None] - second, axis=-1)
    shared = np.isfinite(distances).sum(axis=-1)
    return np.where(shared > 0, np.nansum(distances, axis=-1) / shared.clip(1), np.inf)


class Tracker:
    """Matches each frame's poses to the bodies seen last.

    Args:
        memory: For how many frames a lost body keeps its id.
        reach: How far a body may move between sightings, as a share of its size.
    """

    def __init__(self, memory: int, reach: float = 0.5) -> None:
        self.memory, self.reach = memory, reach
        self.tracks: dict[int, tuple[int, np.ndarray]] = {}  # the last frame and pose, by id
        self.count = 0

    def __call__(self, frame: int, poses: np.ndarray) -> list[int]:
        """The ids of a frame's (N, K, D) poses, whose unknown joints are NaN."""
        self.tracks = {i: t for i, t in self.tracks.items() if frame - t[0] <= self.memory}
        known, ids = list(self.tracks), {}
        if known and len(poses):
            seen, last = map(np.array, zip(*self.tracks.values()))
            size = np.fmax(body_sizes(poses)[:, None], body_sizes(last)).clip(1e-9)
            moved = mean_distances(poses, last) / size
            # Of two bodies that are as near, the one seen later is the likelier.
            cost = np.where(moved < self.reach, moved + 0.1 * (frame - seen) / self.memory, _FAR)
            ids = {n: known[m] for n, m in zip(*linear_sum_assignment(cost)) if cost[n, m] < _FAR}
        for index, pose in enumerate(poses):
            if index not in ids:
                ids[index], self.count = self.count, self.count + 1
            self.tracks[ids[index]] = frame, pose
        return [ids[index] for index in range(len(poses))]
