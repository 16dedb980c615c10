"""Scores a candidate calibration by the epipolar distances between its cameras' 2D poses."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.multiview.association import WORST, mismatch
from mmpose_sfda.multiview.triangulation import PoseRays
from mmpose_sfda.rig.diagnosis.sample import CONFIDENT

POOR = 0.03  # the mismatch, as a share of a body's size, from which two cameras disagree


def _pair_mismatch(first: PoseRays, second: PoseRays, baseline: Tensor) -> float:
    """The mismatch of two cameras' closest poses in a typical frame; NaN if they share none."""
    if not baseline.any():
        return WORST
    costs = mismatch(first, second, baseline).nan_to_num(torch.inf).amin(dim=(1, 2))
    costs = costs[costs.isfinite()].sort().values
    return float(costs[: (3 * len(costs) + 3) // 4].mean())


class Hypothesis:
    """Cameras and 2D poses that may be the true ones, with the mismatch of each pair of views.

    Args:
        cameras: V cameras.
        poses: Each camera's (F, P, K, 3) poses in some frames.
        like: A hypothesis that differs only in the views `changed`, whose other pairs are reused.
    """

    def __init__(
        self,
        cameras: Camera,
        poses: Sequence[Tensor],
        like: Hypothesis | None = None,
        changed: Sequence[int] = (),
    ) -> None:
        self.cameras, self.poses, self.views = cameras, list(poses), tuple(range(len(poses)))
        fresh, origins = set(changed if like else self.views), cameras.position
        self._seen: dict[int, PoseRays] = dict(like._seen) if like else {}
        self.pairs: np.ndarray = like.pairs.copy() if like else np.full((len(poses),) * 2, np.nan)
        for view in fresh:
            sure = poses[view] * (poses[view][..., 2:] >= CONFIDENT)
            self._seen[view] = PoseRays.of(cameras.take(view), sure)
        for a, b in combinations(self.views, 2):
            if fresh & {a, b}:
                value = _pair_mismatch(self._seen[a], self._seen[b], origins[b] - origins[a])
                self.pairs[a, b] = self.pairs[b, a] = value

    def with_cameras(self, other: Camera, views: Sequence[int]) -> Hypothesis:
        """With some of the cameras taken from `other`."""
        mixed = [(other if view in views else self.cameras).take(view) for view in self.views]
        return Hypothesis(Camera.stack(mixed), self.poses, self, views)

    def with_poses(self, other: Mapping[int, Tensor]) -> Hypothesis:
        """With some cameras' poses replaced."""
        poses = [other.get(view, own) for view, own in enumerate(self.poses)]
        return Hypothesis(self.cameras, poses, self, list(other))

    def mean(self, views: Sequence[int]) -> float:
        """The geometric mean of the mismatch, over the pairs that these cameras are in."""
        values = self.pairs[list(views)]
        values = values[np.isfinite(values)]
        return float(np.exp(np.log(values + 1e-3).mean())) if values.size else WORST

    def best(self, view: int) -> float:
        """A camera's mismatch with the partner that suits it best. A sound camera has one."""
        return float(np.fmin.reduce(self.pairs[view]))

    def is_suspect(self, view: int) -> bool:
        """Whether a camera disagrees with at least half of the others."""
        return 2 * (self.pairs[view] > POOR).sum() >= max(1, np.isfinite(self.pairs[view]).sum())
