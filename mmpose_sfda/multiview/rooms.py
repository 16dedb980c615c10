"""The space that the cameras of a rig share."""

import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.voxels import Grid
from mmpose_sfda.multiview.triangulation import nearest_point

_BINS = 40


def focus(cameras: Camera) -> Tensor:
    """(3,) the point nearest to every camera's axis."""
    origins, axes = cameras.position.double(), cameras.rotation[:, 2].double()
    # Parallel axes meet nowhere, so a weak pull draws the point to a place in front of them.
    ahead = origins.mean(dim=0) + 5 * torch.pdist(origins).max() * axes.mean(dim=0)
    rays = torch.cat([axes, torch.zeros(1, 3)])
    weights = torch.cat([torch.ones(len(axes)), torch.tensor([1e-3])]).double()
    return nearest_point(torch.cat([origins, ahead[None]]), rays, weights).float()


def sees(cameras: Camera, points: Tensor) -> Tensor:
    """(V, N) whether each camera shows each of (N, 3) points."""
    pixels, shown = cameras.project(points)
    # Strong distortion folds far points back into the image. Their rays point elsewhere.
    offsets = torch.nn.functional.normalize(points - cameras.position[:, None], dim=-1)
    return shown & ((cameras.rays(pixels) * offsets).sum(dim=-1) > 0.999)


def aim(cameras: Camera) -> Tensor:
    """(3,) the `focus`, without the pull that can draw it out of a long lens's narrow view."""
    origins = torch.cat([cameras.position, focus(cameras)[None]]).double()
    axes = torch.cat([cameras.rotation[:, 2], torch.zeros(1, 3)]).double()
    weights = torch.where(axes.any(dim=1), 1, 1e-3).double()
    return nearest_point(origins, axes, weights).float()


def seen_space(cameras: Camera) -> tuple[Tensor, Tensor]:
    """(N, 3) points that two or more cameras see, and (N,) how many see each."""
    centre = aim(cameras)
    distances = (cameras.position - centre).norm(dim=-1)
    widths = distances * (cameras.size / cameras.focal).amax(dim=-1)
    reach = max(min(float(distances.median()), 2 * float(widths.max())), 1e-6)
    points = Grid((2 * reach,) * 3, (_BINS,) * 3, tuple(centre.tolist())).points(centre.device)
    counts = sees(cameras, points).sum(dim=0)
    return points[counts >= 2], counts[counts >= 2]


def room_of(points: Tensor, counts: Tensor, views: int) -> Tensor | None:
    """(2, 3) the corners of the box round the `seen_space` that most of the `views` see."""
    if not len(points):
        return None
    well_seen = points[counts >= min(views // 2 + 1, int(counts.max()))]
    return torch.stack([well_seen.amin(dim=0), well_seen.amax(dim=0)])
