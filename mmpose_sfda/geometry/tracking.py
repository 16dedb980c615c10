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


def matches(costs: np.ndarray, allowed: np.ndarray, alone: float = _FAR) -> dict[int, int]:
    """The column of each row in the cheapest matching. A row without one costs `alone`."""
    pairs = zip(*linear_sum_assignment(np.where(allowed, costs.clip(max=alone), alone)))
    return {int(row): int(column) for row, column in pairs if allowed[row, column]}


class Tracker:
    """Matches each frame's poses to the bodies seen last.

    Args:
        memory: For how many frames a lost body keeps its id.
        reach: How far a body may move between sightings, as a share of its size.
        choosy: Prefer one close match to two loose ones, as is right among false poses.
    """

    def __init__(self, memory: int, reach: float = 0.5, choosy: bool = False) -> None:
        self.memory, self.reach, self.choosy = memory, reach, choosy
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
            costs = moved + 0.1 * (frame - seen) / self.memory
            if self.choosy:
                matched = matches(np.log(costs / (self.reach + 0.1)), moved < self.reach, alone=0)
            else:
                matched = matches(costs, moved < self.reach)
            ids = {n: known[m] for n, m in matched.items()}
        for index, pose in enumerate(poses):
            if index not in ids:
                ids[index], self.count = self.count, self.count + 1
            self.tracks[ids[index]] = frame, pose
        return [ids[index] for index in range(len(poses))]
