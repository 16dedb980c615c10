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


def associate(origins: Tensor, seen: PoseRays) -> tuple[Tensor, Tensor]:
    """The bodies among (F, V, P) poses: (N,) their frames, and (N, V) their poses, or -1."""
    frames, views, slots = seen.sizes.shape
    costs = torch.full((frames, views, slots, views, slots), _NEVER)
    for a, b in combinations(range(views), 2):
        cost = mismatch(seen.view(a), seen.view(b), origins[b] - origins[a])
        costs[:, a, :, b] = cost.nan_to_num(SAME_BODY)
    owners, members = [], []
    present = (seen.scores > 0).any(dim=-1).flatten(1).numpy()
    for frame, cost in enumerate(costs.view(frames, views * slots, -1).numpy()):
        used = np.flatnonzero(present[frame])
        for group in _groups(cost[np.ix_(used, used)]) if len(used) > 1 else ():
            chosen = np.full(views, -1)
            chosen[used[group] // slots] = used[group] % slots
            owners.append(frame)
            members.append(chosen)
    return torch.tensor(owners, dtype=torch.long), torch.tensor(np.array(members, int)).view(
        -1, views
    )
