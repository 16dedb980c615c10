"""Which 2D poses of different cameras show the same body."""

from itertools import combinations

import numpy as np
import torch
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.multiview.triangulation import PoseRays

WORST = 0.15  # a keypoint that misses by more counts as this
SAME_BODY = 0.05
_NEVER = 1e6


def mismatch(first: PoseRays, second: PoseRays, baseline: Tensor) -> Tensor:
    """(F, P, Q) how far the (F, P) and (F, Q) poses of two cameras lie from being one body.

    It is the mean distance of keypoints from each other's epipolar lines, as a share of the
    body's size, and NaN for poses with too few keypoints in common.
    """
    way = F.normalize(baseline, dim=0)
    a, b = (each.rays.transpose(1, 2) for each in (first, second))  # (F, K, P, 3)
    normals = [torch.linalg.cross(way.expand_as(rays), rays) for rays in (a, b)]
    spans = [normal.norm(dim=-1) for normal in normals]
    scale = (
        spans[0][..., None] * second.sizes[:, None, None]
        + spans[1][..., None, :] * first.sizes[:, None, :, None]
    )
    error = 2 * (normals[0] @ b.mT).abs() / scale.clamp(min=1e-9)
    along_a, along_b, cosine = (a @ way)[..., None], (b @ way)[..., None, :], a @ b.mT
    in_front = (along_a - cosine * along_b > -1e-3) & (cosine * along_a - along_b > -1e-3)
    error = error.clamp(max=WORST).where(in_front, WORST)
    weight = first.scores.mT[..., None] * second.scores.mT[..., None, :]
    enough = (weight > 0).sum(dim=1) >= min(3, a.shape[1])
    return ((error * weight).sum(dim=1) / weight.sum(dim=1)).where(enough, torch.nan)


def _groups(costs: np.ndarray) -> list[list[int]]:
    """The clusters of two or more, by average linkage."""
    clusters = {index: [index] for index in range(len(costs))}
    for number, (a, b, cost, _) in enumerate(linkage(squareform(costs, checks=False), "average")):
        if cost >= SAME_BODY:
            break
        clusters[len(costs) + number] = clusters.pop(int(a)) + clusters.pop(int(b))
    return [members for members in clusters.values() if len(members) > 1]


def mismatches(origins: Tensor, seen: PoseRays) -> np.ndarray:
    """(F, V * P, V * P) the `mismatch` of every two of each frame's (F, V, P) poses."""
    frames, views, slots = seen.sizes.shape
    costs = torch.full((frames, views, slots, views, slots), _NEVER)
    for a, b in combinations(range(views), 2):
        cost = mismatch(seen.view(a), seen.view(b), origins[b] - origins[a])
        costs[:, a, :, b], costs[:, b, :, a] = cost, cost.mT
    return costs.view(frames, views * slots, -1).numpy()


def grouped(costs: np.ndarray, places: np.ndarray, views: int) -> np.ndarray:
    """(N, V) the slots of the poses that make each body of one frame, or -1.

    Args:
        costs: (M, M) the `mismatches` of the frame's poses.
        places: (M, 2) each pose's view and slot.
    """
    groups = _groups(np.where(np.isnan(costs), SAME_BODY, costs)) if len(costs) > 1 else []
    members = np.full((len(groups), views), -1)
    for own, group in zip(members, groups):
        own[places[group, 0]] = places[group, 1]
    return members


def associate(origins: Tensor, seen: PoseRays) -> list[np.ndarray]:
    """The bodies among (F, V, P) poses: for each frame, the (N, V) slots of their poses, or -1."""
    present = (seen.scores > 0).any(dim=-1).numpy()
    return [
        grouped(costs[np.ix_(used.ravel(), used.ravel())], np.argwhere(used), len(origins))
        for costs, used in zip(mismatches(origins, seen), present)
    ]
