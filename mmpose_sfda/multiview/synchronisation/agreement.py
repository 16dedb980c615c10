"""How well a camera's frames agree with what other cameras saw at each moment."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import spline_filter1d

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.multiview.recorded import Recorded, padded
from mmpose_sfda.multiview.triangulation import sight_lines

# As shares of a body's size: a smaller mismatch is no better, and a larger one no worse.
_PERFECT, _UNRELATED = 0.002, 0.1
_WORST, _FAR = 0.1, 1.0  # the most that one keypoint counts, within its pose and for its place
_EDGE = 12  # columns by which a spline is continued, as SciPy does
_KEYPOINTS_AT_ONCE = 1 << 17


class Sight:
    """The rays of recorded poses through calibrated cameras. Each is computed once."""

    def __init__(self, recorded: Recorded, cameras: Camera) -> None:
        self.recorded, self._cameras = recorded, cameras
        self.positions, self.rotations = cameras.position.numpy(), cameras.rotation.numpy()
        self._known: list[dict[float, np.ndarray]] = [{} for _ in recorded.numbers]

    def rays(self, view: int, frames: np.ndarray) -> np.ndarray:
        """(F, P, K, 4) each keypoint's ray, divided by the angle that its body spans, and score."""
        known, wanted = self._known[view], np.nan_to_num(frames, nan=-1).tolist()
        if new := sorted(set(wanted) - known.keys()):
            listed = self.recorded.listed(view, new)
            poses = torch.from_numpy(np.concatenate(listed))
            rays, scores = (each.numpy() for each in sight_lines(self._cameras.take(view), poses))
            sizes = body_sizes(np.where(scores[..., None] > 0, rays, np.nan))
            rows = np.dstack([rays / np.fmax(sizes, 1e-9)[:, None, None], scores])
            known.update(zip(new, np.split(rows, np.cumsum([len(each) for each in listed]))))
        return padded([known[frame] for frame in wanted])


class _Planes(NamedTuple):
    """For each keypoint, the epipolar plane on which it lies."""

    angles: np.ndarray  # round the baseline
    scales: np.ndarray  # how far a radian moves the keypoint, as a share of the body's size
    scores: np.ndarray


def _mismatch(own: _Planes, angles: np.ndarray, scores: np.ndarray, place: float) -> np.ndarray:
    """(N, M) how far (N, K) poses lie from the epipolar lines of the best of (N, M, Q, K)."""
    errors = (angles - own.angles[:, None, None]) * own.scales[:, None, None]
    shape, weights = errors.shape[:-1], own.scores[..., None]

    def summed(values: np.ndarray) -> np.ndarray:
        rows = values.reshape(len(values), np.prod(shape[1:]), errors.shape[-1])
        return (rows @ weights).reshape(shape)

    weight = summed(scores)
    shared = summed(errors.clip(-_FAR, _FAR) * scores) / weight.clip(1e-9)
    errors -= shared[..., None]
    np.minimum(np.abs(errors, out=errors), _WORST, out=errors)
    # Few keypoints may fit by chance, so each pose has half of one more that does not.
    limbs = (summed(errors * scores) + 0.5 * _UNRELATED) / (weight + 0.5)
    found = np.where(weight > 0, limbs + place * np.abs(shared), np.inf)
    return functools.reduce(np.minimum, np.moveaxis(found, -1, 0))


@dataclass(frozen=True)
class Agreement:
    """Compares one camera with its partners, whose clocks are known.

    A cost is the logarithm of the distance of poses from their epipolar lines, as a share of the
    body's size. So a difference of 0.1 is a tenth less error, whatever the 2D model.

    Attributes:
        view: The camera, among those of `sight`.
        place: The weight of an error that a whole pose shares, beside those within the pose. A
            flaw in the calibration causes such errors, and a wrong clock could cancel them. It
            could not make the limbs fit.
    """

    sight: Sight
    view: int
    partners: dict[int, Clock]
    place: float = 0.6

    @property
    def moments(self) -> range:
        """From the partners' first moment to their last."""
        numbers = self.sight.recorded.numbers
        ends = [clock.moments(numbers[view][[0, -1]]) for view, clock in self.partners.items()]
        return range(int(np.min(ends)), int(np.max(ends)) + 1)

    def _planes(self, view: int, frames: np.ndarray, partner: int) -> _Planes:
        """A camera's poses at `frames`, on the epipolar planes round the baseline to `partner`."""
        baseline = self.sight.positions[partner] - self.sight.positions[self.view]
        own, other = self.sight.rotations[[self.view, partner]]
        # Angles wrap round where few keypoints lie: behind the cameras, or above them.
        side = np.cross(baseline, own[2] + other[2] + 0.3 * own[1])
        axes = np.stack([np.cross(side, baseline), side])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True).clip(1e-20)
        rays = self.sight.rays(view, frames)
        x, y = (axes @ rays.reshape(-1, 4)[:, :3].T).reshape(2, *rays.shape[:-1])
        return _Planes(np.arctan2(y, x), np.sqrt(x * x + y * y), rays[..., 3].copy())

    def costs(self, frames: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """(F, M) for the camera's (F,) `frames`, each at (F, M) whole `moments`; NaN if unseen."""
        wanted, places = np.unique(moments, return_inverse=True)
        total, count = np.zeros(moments.shape), np.zeros(moments.shape)
        for partner, clock in self.partners.items():
            own = self._planes(self.view, frames, partner)
            theirs = self._planes(partner, clock.frames(wanted), partner)
            poses = np.argwhere(own.scores.any(axis=-1))
            parts = len(poses) * moments.shape[1] * theirs.scores[0].size // _KEYPOINTS_AT_ONCE
            for rows, slots in (each.T for each in np.array_split(poses, parts + 1)):
                mine = _Planes(*(field[rows, slots] for field in own))
                at = places[rows]
                least = _mismatch(mine, theirs.angles[at], theirs.scores[at], self.place)
                weights = mine.scores.sum(axis=-1)[:, None] * np.isfinite(least)
                np.add.at(total, rows, weights * np.log(least.clip(max=_UNRELATED) + _PERFECT))
                np.add.at(count, rows, weights)
        return np.divide(total, count, out=np.full(moments.shape, np.nan), where=count > 0)

    def along(self, frames: np.ndarray, clock: Clock, shift: float = 0) -> np.ndarray:
        """(F,) the cost of each of `frames`, `shift` moments after where `clock` puts it."""
        moments = clock.moments(frames) + shift
        nearest = moments.round().astype(int)
        reach = 0 if np.allclose(moments, nearest, rtol=0, atol=1e-6) else 2
        costs = self.costs(frames, nearest[:, None] + np.arange(-reach, reach + 1))
        unseen = np.isnan(costs[:, reach])
        costs = np.nan_to_num(np.where(np.isnan(costs), costs[:, [reach]], costs))
        return np.where(unseen, np.nan, interpolated(costs)(moments - nearest + reach))


def interpolated(costs: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """What gives each row of (F, M) `costs` at one of (F,) fractional columns.

    The squared error is interpolated, as that is a parabola in time. Interpolated poses would not
    do: they are less noisy than real ones, so half a frame would always seem to fit best.
    """
    squares = np.exp(2 * costs)
    knots = spline_filter1d(np.pad(squares, [(0, 0), (_EDGE, _EDGE)], "edge"), mode="nearest")
    least = 0.25 * squares.min(axis=1)

    def at(columns: np.ndarray) -> np.ndarray:
        places = (columns + _EDGE).clip(1, knots.shape[1] - 3)[:, None]
        near = np.floor(places).astype(int) + np.arange(-1, 3)
        away = np.abs(places - near)
        outer, inner = 2 - away, (1 - away).clip(0)
        weights = (outer**2 * outer - 4 * inner**2 * inner) / 6  # the cubic B-spline; ** 3 is slow
        found = (np.take_along_axis(knots, near, axis=1) * weights).sum(axis=1)
        return np.log(np.maximum(found, least)) / 2

    return at
