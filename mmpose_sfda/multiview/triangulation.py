"""Joints from the rays of several cameras. Tolerances are shares of the body's size."""

from typing import NamedTuple

import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera

MIN_SCORE = 0.05  # a 2D keypoint under this was not found
TOLERANCE = 0.03  # a ray that misses a joint by more begins to count less
_PAIRED_VIEWS = 8  # the surest views of a joint, whose pairs are tried as its first guess
_PAIRS_AT_ONCE = 1 << 22


def _widest_angle(rays: Tensor) -> Tensor:
    found = rays.any(dim=-1)
    both = found[..., None] & found[..., None, :]
    return (rays @ rays.mT).where(both, 1).amin(dim=(-2, -1)).clamp(-1, 1).acos()


def sight_lines(cameras: Camera, poses: Tensor) -> tuple[Tensor, Tensor]:
    """Each 2D keypoint's unit ray in the world, and its score. Both are 0 if it was not found."""
    rays = cameras.rays(poses[..., :2].flatten(-3, -2)).view(poses.shape)
    found = (poses[..., 2] >= MIN_SCORE) & rays.isfinite().all(dim=-1)
    return rays.where(found[..., None], 0), poses[..., 2].clamp(max=1).where(found, 0)


class PoseRays(NamedTuple):
    """2D poses as rays in the world. Every field has the same leading dimensions."""

    rays: Tensor  # (..., K, 3) unit directions; 0 where not found
    scores: Tensor  # (..., K) 0 where not found
    sizes: Tensor  # (...,) the angle that the body spans

    @classmethod
    def of(cls, cameras: Camera, poses: Tensor) -> PoseRays:
        """From (..., V, P, K, 3) x, y and score, for (V,) cameras."""
        rays, scores = sight_lines(cameras, poses)
        parts = rays.flatten(0, -3).split(_PAIRS_AT_ONCE // rays.shape[-2] ** 2 + 1)
        sizes = torch.cat([_widest_angle(part) for part in parts]).view(rays.shape[:-2])
        return cls(rays, scores, sizes)

    @classmethod
    def of_bodies(cls, cameras: Camera, poses: Tensor) -> PoseRays:
        """From (N, V, K, 3) poses: one for each of N bodies in each camera."""
        return cls(*(field[:, :, 0] for field in cls.of(cameras, poses[:, :, None])))

    def view(self, camera: int) -> PoseRays:
        """One camera's part of (F, V, ...) poses."""
        return PoseRays(*(field[:, camera] for field in self))


def information(rays: Tensor, weights: Tensor) -> Tensor:
    """(..., 3, 3) how firmly (..., V, 3) weighted rays hold a point along each direction."""
    total = weights.sum(dim=-1)[..., None, None] * (1 + 1e-9) + 1e-30
    unit = torch.eye(3, dtype=rays.dtype, device=rays.device)
    return total * unit - (rays * weights[..., None]).mT @ rays


def nearest_point(origins: Tensor, rays: Tensor, weights: Tensor) -> Tensor:
    """(..., 3) the point nearest to (..., V, 3) rays in least squares."""
    weighted, matrix = rays * weights[..., None], information(rays, weights)
    along = (origins * rays).sum(dim=-1, keepdim=True)
    pull = (origins * weights[..., None] - weighted * along).sum(dim=-2)
    return torch.linalg.solve_ex(matrix, pull[..., None]).result[..., 0]


def misses(origins: Tensor, rays: Tensor, points: Tensor) -> Tensor:
    """(..., V) how far each of (..., V, 3) rays passes from the (..., 3) points."""
    offsets = points[..., None, :] - origins
    along = (offsets * rays).sum(dim=-1, keepdim=True).clamp(min=0)  # a ray never runs backwards
    return (offsets - along * rays).norm(dim=-1)


def rough_centres(origins: Tensor, rays: Tensor, scores: Tensor) -> Tensor:
    """(N, 3) the median of the joints that two or more of their (N, K, V, 3) rays reach."""
    reached = (scores > 0).sum(dim=-1, keepdim=True) > 1
    return nearest_point(origins, rays, scores**2).where(reached, torch.nan).nanmedian(dim=1).values


def triangulate(origins: Tensor, seen: PoseRays) -> tuple[Tensor, Tensor]:
    """The joints of N bodies, from their (N, V) poses in cameras at (V, 3) `origins`.

    The pair of views that most others agree with gives a first guess. From there, views count
    less the farther they miss.

    Returns:
        (N, K, 3) joints, NaN unless two views agree, and their (N, K) scores.
    """
    origins = origins.double()
    rays, scores = seen.rays.transpose(1, 2).double(), seen.scores.transpose(1, 2).double()
    distances = (rough_centres(origins, rays, scores)[:, None] - origins).norm(dim=-1)
    tolerance = TOLERANCE * (distances * seen.sizes).amax(dim=1)[:, None, None]

    surest = scores.topk(min(_PAIRED_VIEWS, len(origins)), dim=-1).indices
    pairs = surest[..., torch.combinations(torch.arange(surest.shape[-1]))]  # (N, K, H, 2)
    paired = torch.take_along_dim(scores[:, :, None], pairs, dim=-1)
    guesses = nearest_point(
        origins[pairs], torch.take_along_dim(rays[:, :, None], pairs[..., None], dim=-2), paired
    )
    off = misses(origins, rays[:, :, None], guesses) / tolerance[..., None]
    support = (scores[:, :, None] / (1 + off**2)).sum(dim=-1) * (paired > 0).all(dim=-1)
    best = support.nan_to_num(0).argmax(dim=-1)
    joints = torch.take_along_dim(guesses, best[..., None, None], dim=-2)[:, :, 0]
    for _ in range(3):
        off = misses(origins, rays, joints) / tolerance
        joints = nearest_point(origins, rays, scores**2 / (1 + off**2) ** 2 / distances[:, None])

    agrees = (misses(origins, rays, joints) < 3 * tolerance) & (scores > 0)
    found = agrees.sum(dim=-1) >= 2
    score = (scores * agrees).sum(dim=-1) / (scores > 0).sum(dim=-1).clamp(min=1)
    return joints.where(found[..., None], torch.nan).float(), (score * found).float()
