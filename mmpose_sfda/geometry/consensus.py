"""One keypoint out of many votes for it."""

import torch
from torch import Tensor

from mmpose_sfda.geometry.views import Keypoints


def closeness(first: Tensor, second: Tensor, radius: Tensor) -> Tensor:
    """(..., B, K) from 1 to 0, as (..., B, K, 2) points move apart by the (B,) `radius`."""
    return (-0.5 * (first - second).square().sum(dim=-1) / radius[:, None].square()).exp()


def fuse(xy: Tensor, weight: Tensor, radius: Tensor) -> Keypoints:
    """The centre of the heaviest cluster among (V, B, K, 2) votes. Its weight is the score.

    A mean would fall between a left and a right limb; the cluster picks one.
    """
    near = closeness(xy[:, None], xy, radius) * weight
    score, best = near.sum(dim=1).max(dim=0)
    members = torch.take_along_dim(near, best[None, None], dim=0)[0]
    centre = (members[..., None] * xy).sum(dim=0) / score[..., None].clamp(min=1e-12)
    return Keypoints(centre, score, score > 0)
