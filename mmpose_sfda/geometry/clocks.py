"""How one camera's frame numbers relate to those of its rig."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from mmpose_sfda.geometry.tracking import body_sizes, mean_distances

_WHOLE = 0.02  # of a frame: a moment so near to a frame is that frame
_SAME_BODY = 0.3  # of its size: how far a body or a keypoint moves in a frame, at most


@dataclass(frozen=True)
class Clock:
    """A camera's frame numbers against the rig's, which are called moments.

    Attributes:
        offset: How many frames later the camera shows moment 0.
        rate: Its frames for each of the rig's.
        drops: (frame, count): just before this frame of its own, it lost so many without leaving
            a gap in its numbers. A negative count stands for repeated frames.

    Example:
        >>> Clock(offset=3, drops=((10, 2),)).moments([3, 9, 10])
        array([0., 6., 9.])
    """

    offset: float = 0
    rate: float = 1
    drops: tuple[tuple[int, int], ...] = ()

    @property
    def is_shift(self) -> bool:
        """Whether it only adds a whole number to each moment."""
        return self.rate == 1 and not self.drops and self.offset == round(self.offset)

    def moments(self, frames: ArrayLike) -> np.ndarray:
        """The moment that each of the camera's `frames` shows."""
        own = np.asarray(frames, float)
        lost = sum(count * (own >= frame) for frame, count in self.drops)
        return (own + lost - self.offset) / self.rate

    def frames(self, moments: ArrayLike) -> np.ndarray:
        """The camera's frame at each of `moments`: a fraction between two, and NaN in a drop."""
        own = self.offset + self.rate * np.asarray(moments, float)
        for frame, count in self.drops:
            # The frames on either side of a drop are no neighbours, so nothing lies between them.
            before = np.where(own > frame - 0.5, np.nan, own.clip(max=frame - 1))
            own = np.where(own - count > frame - 0.5, (own - count).clip(frame), before)
        return own

    def against(self, other: Clock) -> Clock:
        """This clock, if moments were counted as the `other` camera counts them before any drop."""
        rate = self.rate / other.rate
        return Clock(self.offset - other.offset * rate, rate, self.drops)

    def nearest(self, moments: ArrayLike) -> np.ndarray:
        """The camera's nearest frame to each of `moments`, or -1 in a drop."""
        return np.nan_to_num(self.frames(moments), nan=-1).round().astype(int)

    def covered(self, frames: np.ndarray) -> np.ndarray:
        """The whole moments that have one of the camera's rising `frames` nearest to them."""
        first, last = self.moments(frames[[0, -1]])
        moments = np.arange(int(np.floor(first)) - 1, int(np.ceil(last)) + 2)
        return moments[np.isin(self.nearest(moments), frames)]


def poses_at(read: Callable[[int], np.ndarray], frame: float) -> np.ndarray:
    """A camera's (P, K, 3) poses at a frame number that may be a fraction, or NaN for none.

    They are the nearest frame's, with each keypoint moved toward its place in the other frame.

    Args:
        read: Gives the (P, K, 3) x, y and score of a whole frame, and no pose for frame -1.
    """
    if np.isnan(frame):
        return read(-1)
    nearest = round(frame)
    poses, share = read(nearest), abs(frame - nearest)
    if share < _WHOLE or not len(poses):
        return poses
    if not len(others := read(nearest + (1 if frame > nearest else -1))):
        return poses
    here, there = (np.where(each[..., 2:] > 0, each[..., :2], np.nan) for each in (poses, others))
    reach = _SAME_BODY * np.nan_to_num(body_sizes(here), nan=0)
    apart = mean_distances(here, there)
    poses = poses.copy()
    for own, other in zip(*linear_sum_assignment(np.minimum(apart, reach[:, None]))):
        if apart[own, other] < reach[own]:
            step = there[other] - here[own]
            steady = np.linalg.norm(step, axis=-1) < reach[own]
            poses[own, steady, :2] += share * step[steady]
    return poses
