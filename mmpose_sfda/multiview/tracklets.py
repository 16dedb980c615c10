"""Follows each camera's 2D poses from frame to frame, and tells steady ones from stray ones.

A tracklet is one camera's run of 2D poses of one body. False poses may happen to lie near each
other in successive frames, but they jump about as no body does.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.motion import median
from mmpose_sfda.geometry.tracking import Tracker, body_sizes
from mmpose_sfda.geometry.windows import windows
from mmpose_sfda.multiview.association import mismatches
from mmpose_sfda.multiview.triangulation import PoseRays

CONTEXT = 50  # the frames on each side that show what is usual in a recording
_STEP = 0.25  # how far a 2D pose may move between sightings, as a share of its size
_MISSED_SECONDS, _FEWEST_MISSED = 0.15, 3  # for how long a tracklet outlives its last pose
_SLIGHT, _TIMES_USUAL = 0.01, 8  # a swerve is small if under this share of the size, or that
_NEAR = 3  # a pose is steady if so many swerves are small, up to so many poses from it

Blocks = Iterable[tuple[Sequence[int], Tensor]]  # frame numbers, and their (F, V, P, K, 3) poses


class Linked(NamedTuple):
    """The M 2D poses of one frame."""

    number: int
    poses: Tensor  # (V, P, K, 3)
    places: np.ndarray  # (M, 2) each one's view and slot
    costs: np.ndarray  # (M, M) their mismatches
    tracklets: np.ndarray  # (M,) ids that no two cameras share
    steady: np.ndarray  # (M,) whether the tracklet moves smoothly here


def _linked(cameras: Camera, blocks: Blocks, memory: int) -> Iterator[tuple[Linked, np.ndarray]]:
    """Each frame that has a pose, with the poses' (M, K, 3) rays."""
    views = len(cameras.size)
    trackers = [Tracker(memory, _STEP, choosy=True) for _ in range(views)]
    for numbers, poses in blocks:
        seen = PoseRays.of(cameras, poses)
        rays = seen.rays.where(seen.scores[..., None] > 0, torch.nan).numpy()
        present = (seen.scores > 0).any(dim=-1).numpy()
        for n, costs in enumerate(mismatches(cameras.position, seen)):
            if (used := present[n]).any():
                ids = [
                    own * views + view
                    for view, tracker in enumerate(trackers)
                    for own in tracker(numbers[n], rays[n, view, used[view]])
                ]
                parts = np.argwhere(used), costs[np.ix_(used.ravel(), used.ravel())], np.array(ids)
                yield Linked(numbers[n], poses[n], *parts, np.ones(len(ids), bool)), rays[n][used]


def _steady(frames: np.ndarray, tracklets: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """(M,) whether each pose's tracklet moves smoothly round it.

    A swerve is how far a whole pose lies from between its neighbours. Speed alone is none, and
    the noise of single keypoints hardly counts.
    """
    order = np.lexsort((frames, tracklets))
    frames, tracklets, rays = frames[order], tracklets[order], rays[order]
    inner = 1 + np.flatnonzero(tracklets[2:] == tracklets[:-2])
    along = (frames[inner] - frames[inner - 1]) / (frames[inner + 1] - frames[inner - 1])
    between = rays[inner - 1] + along[:, None, None] * (rays[inner + 1] - rays[inner - 1])
    swerves = np.linalg.norm(median(rays[inner] - between, axis=1), axis=-1)
    swerves /= body_sizes(rays[inner]).clip(1e-9)
    usual = np.nanquantile(swerves, 0.25) if np.isfinite(swerves).any() else 0
    small = np.zeros(len(frames), bool)
    small[inner] = swerves < max(_SLIGHT, _TIMES_USUAL * usual)
    counts, places = (
        np.cumulative_sum(small, dtype=int, include_initial=True),
        np.arange(len(small)),
    )
    first = np.maximum(places - _NEAR, np.searchsorted(tracklets, tracklets))
    last = np.minimum(places + _NEAR + 1, np.searchsorted(tracklets, tracklets, "right"))
    return (counts[last] - counts[first] >= _NEAR)[order.argsort()]


def link_poses(cameras: Camera, blocks: Blocks, fps: float) -> Iterator[Linked]:
    """Each frame that has a 2D pose, with the poses' tracklets."""
    memory = max(_FEWEST_MISSED, round(_MISSED_SECONDS * fps))
    for some, own in windows(_linked(cameras, blocks, memory), CONTEXT, 4 * CONTEXT):
        frames, rays = zip(*some)
        counts = [len(frame.tracklets) for frame in frames]
        numbers = np.repeat([frame.number for frame in frames], counts)
        tracklets = np.concatenate([frame.tracklets for frame in frames])
        steady = np.split(_steady(numbers, tracklets, np.concatenate(rays)), np.cumsum(counts))
        yield from (frames[n]._replace(steady=steady[n]) for n in own)
