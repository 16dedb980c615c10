"""Judges a bottom-up model on frames that it did not learn from, with no true labels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from mmpose_sfda.adaptation.bottom_up.predictor import Bodies
from mmpose_sfda.adaptation.bottom_up.votes import Viewer, Warp, matched, tolerances
from mmpose_sfda.adaptation.health import Health, agreement, health, objection
from mmpose_sfda.geometry.views import Keypoints

VIEWS = (1, 0, False), (0.85, 8, True), (1.1, -8, False)  # zoom, turn and mirror
_MOST_EXTRA = 1.5  # times the bodies that the source model or its votes find


def _keypoints(poses: np.ndarray) -> Keypoints:
    xy, score = torch.tensor(poses[..., :2]), torch.tensor(poses[..., 2])
    return Keypoints(xy, score.clamp(min=0), score >= 0)


class Check(NamedTuple):
    """How a model does on the B bodies that the source's votes have placed."""

    health: Health
    poses: np.ndarray  # (B, K, 3) from the plain frames
    agreement: np.ndarray  # (B, K) between views
    found: int  # bodies in the plain frames, those B or others

    @classmethod
    def of(
        cls, viewer: Viewer, frames: Iterable[tuple[np.ndarray, Bodies]], min_score: float
    ) -> Check:
        """From (image, voted bodies) pairs."""
        known, poses, count = [], [], 0
        for image, bodies in frames:
            warps = (Warp.whole(image, zoom, turn, viewer.mirrors(m)) for zoom, turn, m in VIEWS)
            views = [viewer(image, warp) for warp in warps]
            count += int((views[0].scores >= min_score).sum())
            poses.append([matched(bodies, each) for each in views])
            known.append(bodies)
        boxes, _, reference = map(np.concatenate, zip(*known))
        seen, near = np.concatenate(poses, axis=1), torch.tensor(tolerances(boxes))
        centres, found = torch.tensor(boxes[:, :2] + boxes[:, 2:]) / 2, [*map(_keypoints, seen)]
        # A body that is missed must not count as a pose that is unlike the others.
        found[0] = found[0]._replace(
            xy=found[0].xy.where(found[0].valid[..., None], centres[:, None])
        )
        figures = health(found, _keypoints(reference), centres, near)
        return cls(figures, seen[0], agreement(found, near).numpy(), count)

    def objection_to(self, adapted: Check, has_labels: bool) -> str | None:
        """Why `adapted` should not replace the model of this check, if there is a reason."""
        if adapted.found > _MOST_EXTRA * max(self.found, len(self.poses)) + 1 and not has_labels:
            return "the model sees bodies where the source model sees none"
        return objection(adapted.health, self.health, has_labels)
