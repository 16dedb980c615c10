"""Groups 2D poses into bodies with the help of the frames before and after them.

Two poses may agree by chance in one frame, but their tracklets do not go on agreeing.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch.nn.utils.rnn import pad_sequence

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.motion import median
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.geometry.windows import windows
from mmpose_sfda.multiview.association import SAME_BODY, grouped
from mmpose_sfda.multiview.bodies import VIEWS_AT_ONCE, find_bodies
from mmpose_sfda.multiview.tracklets import CONTEXT, Linked

_NEIGHBOURS = 6  # the frames on each side that have a say in a frame's bodies
_LASTING = 6  # a real body is found in so many frames
_SWERVE = 0.2  # how far a fast body may lie from between its neighbours, as a share of its size
_BEYOND_CHANCE = 3, 5  # the fewest and most views that count as most of a rig's
_SOME, _NEARLY_ALL = 0.25, 0.85  # of the stray poses


class Moment(NamedTuple):
    """One frame's 2D poses, and the N bodies that they make."""

    seen: Linked
    slots: np.ndarray  # (N, V) each body's poses, or -1
    joints: np.ndarray  # (N, K, 3) NaN unless two views agree

    @property
    def tracklets(self) -> np.ndarray:
        """(N, V) those of each body's poses, or -1 where it has no steady one."""
        table = np.full((len(self.seen.poses), self.seen.poses.shape[1] + 1), -1)
        table[*self.seen.places.T] = np.where(self.seen.steady, self.seen.tracklets, -1)
        return table[np.arange(len(table)), self.slots]

    def keeping(self, bodies: np.ndarray) -> Moment:
        """The frame with only some of its bodies."""
        return Moment(self.seen, self.slots[bodies], self.joints[bodies])


def _mean_costs(frames: list[Linked], now: int) -> np.ndarray:
    """The mismatches of frame `now`, averaged along their tracklets.

    A tracklet may pass from one body to another, so the better of the past and the future counts.
    Of two pairs that agree, the one that has done so for longer comes first.
    """
    ids = frames[now].tracklets
    costs = np.full((len(frames), len(ids), len(ids)), np.nan)
    for cost, frame in zip(costs, frames):
        mine, theirs = np.nonzero(ids[:, None] == frame.tracklets)
        cost[mine[:, None], mine] = frame.costs[theirs[:, None], theirs]
    sides = []
    for side in (costs[: now + 1], costs[now:]):
        count = np.isfinite(side).sum(axis=0)
        mean = np.nansum(side, axis=0) / np.where(count > 0, count, np.nan)
        sides.append(mean + (SAME_BODY - mean).clip(0) / (count + 1))
    return np.fmin(*sides)


def _moments(cameras: Camera, frames: Iterable[Linked]) -> Iterator[Moment]:
    for some, own in windows(frames, _NEIGHBOURS, max(1, VIEWS_AT_ONCE // len(cameras.size))):
        groups = []
        for n in own:
            first = max(0, n - _NEIGHBOURS)
            costs = _mean_costs(some[first : n + _NEIGHBOURS + 1], n - first)
            groups.append(grouped(costs, some[n].places, len(cameras.size)))
        poses = pad_sequence([some[n].poses.transpose(0, 1) for n in own], batch_first=True)
        bodies = find_bodies(cameras, poses.transpose(1, 2).contiguous(), groups)
        owners, slots, joints = (f.numpy() for f in (bodies.frames, bodies.slots, bodies.joints))
        for index, n in enumerate(own):
            yield Moment(some[n], slots[owners == index], joints[owners == index])


def _agreeing(tracklets: list[np.ndarray], now: int) -> np.ndarray:
    """(N,) whether two of each body's tracklets make a body in enough of the frames near `now`."""
    near = np.concatenate(tracklets[max(0, now - _NEIGHBOURS) : now + _NEIGHBOURS + 1])
    shared = ((tracklets[now][:, None] == near) & (near >= 0)).sum(axis=-1)
    return (shared >= 2).sum(axis=1) >= _LASTING


def _in_runs(bodies: list[np.ndarray]) -> list[np.ndarray]:
    """For each frame's (N, K, 3) bodies, whether each keeps a course for enough frames."""
    links = [np.zeros((len(a), len(b)), bool) for a, b in pairwise(bodies)]
    centres = [median(each, axis=1) for each in bodies]
    for n in range(1, len(bodies) - 1):
        size = body_sizes(bodies[n])[:, None]
        came, goes = centres[n] - centres[n - 1][:, None], centres[n + 1] - centres[n][:, None]
        swerves = np.linalg.norm(goes - came[:, :, None], axis=-1) / 2
        kept = (swerves < _SWERVE * size) & (np.linalg.norm(goes, axis=-1) < size)
        links[n - 1] |= kept.any(axis=2)
        links[n] |= kept.any(axis=0)
    before, after = ([np.zeros(len(each), int) for each in bodies] for _ in range(2))
    for n, link in enumerate(links):
        before[n + 1] = (link.T * (before[n] + 1)).max(axis=1, initial=0)
    for n, link in reversed(list(enumerate(links))):
        after[n] = (link * (after[n + 1] + 1)).max(axis=1, initial=0)
    return [a + 1 + b >= _LASTING for a, b in zip(before, after)]


def _time_tells_nothing(moments: list[Moment], lasting: np.ndarray, views: np.ndarray) -> bool:
    """Whether bodies are real though they do not last, as in a set of unrelated pictures.

    Chance joins only some of the stray poses, and mostly two at a time.

    Args:
        lasting: (N,) for all the frames' bodies.
        views: (N,) the number of poses in each.
    """
    brief, cameras = views[~lasting], len(moments[0].seen.poses)
    stray = sum(len(moment.seen.places) for moment in moments) - views[lasting].sum()
    if lasting.sum() < min(len(lasting), len(moments)) / 4:
        return len(moments) < _LASTING or brief.sum() > _SOME * stray
    return brief.sum() > _NEARLY_ALL * stray and brief.mean() > min(0.75 * cameras, 4)


def _real(moments: list[Moment]) -> list[np.ndarray]:
    """For each of some frames in a row, (N,) whether each body is more than chance agreement."""
    views = [(moment.slots >= 0).sum(axis=1) for moment in moments]
    tracklets = [moment.tracklets for moment in moments]
    real = [_agreeing(tracklets, n) for n in range(len(moments))]
    if _time_tells_nothing(moments, np.concatenate(real), np.concatenate(views)):
        return [np.ones_like(each) for each in real]
    # A body that is too fast for tracklets is believed if most cameras see it.
    most = np.clip(math.ceil(0.75 * len(moments[0].seen.poses)), *_BEYOND_CHANCE)
    fast = [np.flatnonzero(~lasts & (count >= most)) for lasts, count in zip(real, views)]
    runs = _in_runs([moment.joints[own] for moment, own in zip(moments, fast)])
    for lasts, own, run in zip(real, fast, runs):
        lasts[own] = run
    return real


def lasting_bodies(cameras: Camera, frames: Iterable[Linked]) -> Iterator[Moment]:
    """Each of the `frames`, with those of its bodies that last for several frames.

    Where the frames do not follow from each other, as in a set of labelled pictures, every body
    is kept.
    """
    for some, own in windows(_moments(cameras, frames), CONTEXT, 4 * CONTEXT):
        real = _real(some)
        yield from (some[n].keeping(real[n]) for n in own)
