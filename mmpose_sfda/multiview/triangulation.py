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


class _Lines:
    """The V rays of each of M joints, as terms of the normal equations of `nearest_point`.

    Triangulation solves these many times over. With the joints last and in double precision,
    Cramer's rule does that several times as fast.
    """

    def __init__(self, origins: Tensor, rays: Tensor) -> None:
        self.origins, self.rays = origins, rays  # (V, 3) and (V, 3, M)
        self.along = (rays * origins[..., None]).sum(dim=1)
        x, y, z = rays.unbind(1)
        diagonal, feet = 1 + 1e-9 - rays**2, origins[..., None] - rays * self.along[:, None]
        self.terms = torch.cat([diagonal, -torch.stack([y * z, x * z, x * y], dim=1), feet], dim=1)

    @staticmethod
    def solved(terms: Tensor) -> Tensor:
        """(..., 3, M) points, from (..., 9, M) sums of weighted terms."""
        xx, yy, zz, yz, xz, xy, x, y, z = terms.unbind(-2)
        a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        d, e, f = xz * xy - xx * yz, yz * xy - yy * xz, yz * xz - zz * xy
        points = a * x + f * y + e * z, f * x + b * y + d * z, e * x + d * y + c * z
        return torch.stack(points, dim=-2) / (xx * a + xy * f + xz * e + 1e-300)[..., None, :]

    def nearest(self, weights: Tensor) -> Tensor:
        """(3, M) for (V, M) weights."""
        return self.solved((self.terms * weights[:, None]).sum(dim=0))

    def squared_misses(self, points: Tensor) -> Tensor:
        """(..., V, M) as `misses`, for (..., 3, M) points."""
        along = -self.along
        for axis in range(3):
            along = along.addcmul(self.rays[:, axis], points[..., axis, None, :])
        squares = points.square().sum(dim=-2, keepdim=True) - 2 * self.origins @ points
        squares += self.origins.square().sum(dim=1, keepdim=True)
        return (squares - along.clamp(min=0).square()).clamp(min=0)


def triangulate(origins: Tensor, seen: PoseRays) -> tuple[Tensor, Tensor]:
    """The joints of N bodies, from their (N, V) poses in cameras at (V, 3) `origins`.

    The pair of views that most others agree with gives a first guess. From there, views count
    less the farther they miss.

    Returns:
        (N, K, 3) joints, NaN unless two views agree, and their (N, K) scores.
    """
    (count, views, size), middle = seen.scores.shape, origins.double().mean(dim=0)
    origins = origins.double() - middle
    lines = _Lines(origins, seen.rays.permute(1, 3, 0, 2).reshape(views, 3, -1).double())
    scores = seen.scores.transpose(0, 1).reshape(views, -1).double()
    shown = scores > 0
    rough = lines.nearest(scores**2).where(shown.sum(dim=0) > 1, torch.nan)
    centres = rough.view(3, count, size).nanmedian(dim=2).values
    distances = (centres.T - origins[:, None]).norm(dim=-1)  # (V, N)
    tolerance = TOLERANCE * (distances * seen.sizes.T).amax(dim=0)
    distances, leeway = (each.repeat_interleave(size, dim=-1) for each in (distances, tolerance**2))

    terms, usable = lines.terms * scores[:, None], shown
    if views > _PAIRED_VIEWS:
        surest = scores.topk(_PAIRED_VIEWS, dim=0).indices
        terms, usable = terms.take_along_dim(surest[:, None], dim=0), shown.gather(0, surest)
    first, second = torch.combinations(torch.arange(len(terms))).T
    guesses = lines.solved(terms[first] + terms[second])  # (H, 3, M)
    support = (scores / (1 + lines.squared_misses(guesses) / leeway)).sum(dim=1)
    best = support.nan_to_num(0).where(usable[first] & usable[second], 0).max(dim=0).indices
    joints = guesses.take_along_dim(best[None, None], dim=0)[0]
    for _ in range(3):
        off = lines.squared_misses(joints) / leeway
        joints = lines.nearest(scores**2 / (1 + off) ** 2 / distances)

    agrees = (lines.squared_misses(joints) < 3**2 * leeway) & shown
    found = agrees.sum(dim=0) >= 2
    score = (scores * agrees).sum(dim=0) / shown.sum(dim=0).clamp(min=1)
    joints = (joints.where(found, torch.nan).T + middle).reshape(count, size, 3)
    return joints.float().contiguous(), (score * found).view(count, size).float()
