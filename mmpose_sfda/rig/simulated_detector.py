"""What a 2D detector makes of 3D poses: errors, misses, swapped sides and false people."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mmpose_sfda.geometry.cameras import Camera


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    return torch.rand_like(like) * (high - low) + low


def _part(points: Tensor, chance: float, reach: tuple[float, float]) -> Tensor:
    """(..., K): in a share of the (..., K, D) poses, the points within `reach` of a random one."""
    one = points[..., :1, 0]
    index = torch.randint(points.shape[-2], one.shape, device=one.device)
    distance = (points - torch.take_along_dim(points, index[..., None], dim=-2)).norm(dim=-1)
    return (distance < _uniform(one, *reach)) & (torch.rand_like(one) < chance)


def perfect_detections(cameras: Camera, poses: Tensor) -> Tensor:
    """(B, V, P, K, 3) x, y and a score of 1 or 0, of (B, P, K, 3) poses in (B, V) cameras."""
    pixels, shown = cameras.project(poses.flatten(1, 2)[:, None])
    return torch.cat([pixels, shown[..., None]], dim=-1).unflatten(2, poses.shape[1:3])


@dataclass(frozen=True)
class Detector:
    """A simulated 2D pose detector: it projects 3D poses, and spoils them as real ones do.

    Each chance is per view of a body. Lengths are shares of the body's size.

    Args:
        error: The range of a keypoint's median error at a score of 0. Each body draws its own. It
            falls twentyfold to a score of 1, and has a long tail.
        hidden: The chance that a part is hidden, and so missed or guessed.
        misplaced: The chance that a part is found in a wrong place.
        swapped: The chance that a part, or the whole, has left and right swapped.
        mistaken: The chance that another body takes its place.
        false_people: The chance that an empty slot holds poses of no one body.
        fewer_views: The share of bodies that some cameras miss altogether.
    """

    error: tuple[float, float] = (0.04, 0.2)
    hidden: float = 0.4
    misplaced: float = 0.2
    swapped: float = 0.12
    mistaken: float = 0.015
    false_people: float = 0.4
    fewer_views: float = 0.7

    def __call__(self, cameras: Camera, poses: Tensor, mirror: list[int]) -> Tensor:
        """(B, V, P, K, 3) x, y and score of (B, P, K, 3) poses, each in its own slot.

        Args:
            cameras: (B, V).
            mirror: (K,) each keypoint's twin on the other side.
        """
        points = self._subjects(poses, cameras.size.shape[1])
        offsets = points - points.nanmean(dim=-2, keepdim=True)
        size = 4 * offsets.norm(dim=-1).nanmean(dim=-1, keepdim=True)
        offsets = offsets / size[..., None]
        swapped = _part(offsets, self.swapped, (0.1, 0.7))
        swapped = swapped | (swapped[..., mirror] & (torch.rand_like(size) < 0.6))
        swapped = swapped & points[..., mirror, 0].isfinite()
        points = torch.where(swapped[..., None], points[..., mirror, :], points)

        pixels, shown = cameras.project(points.flatten(2, 3))
        pixels, shown = pixels.view(*swapped.shape, 2), shown.view(swapped.shape)
        sight = points.nanmean(dim=-2, keepdim=True) - cameras.position[:, :, None, None]
        distance = sight.norm(dim=-1)
        height = cameras.focal[:, :, None, :1] * size / distance
        hidden = _part(pixels / height[..., None], self.hidden, (0.05, 0.4))
        misplaced = _part(offsets, self.misplaced, (0.02, 0.22))
        behind = (offsets * sight).sum(dim=-1) / distance
        score = self._scores(behind, hidden | ~shown, misplaced | swapped)

        level = _uniform(size[:, :1], *map(math.log, self.error))
        spread = (level - 3 * score.clamp(min=0) + 0.7 * torch.randn_like(score)).exp()
        shift = torch.randn_like(pixels[..., :1, :]) * _uniform(size, 0.02, 0.14)[..., None]
        shift = shift * (misplaced * _uniform(score, 0.5, 1.3) + hidden * 0.3)[..., None]
        pixels = (
            pixels
            + (torch.randn_like(pixels) * spread[..., None] * 0.85 + shift) * height[..., None]
        )

        # Models differ in the scale of their scores, and in how much those tell.
        score = score.lerp(
            torch.rand_like(score), _uniform(level, -0.4, 0.4).clamp(min=0) * (score > 0)
        )
        score = (score * _uniform(level, 0.7, 1.2)).clamp(0, 1)
        views = self._views(shown.float().mean(dim=-1, keepdim=True))
        found = shown & views & (score > 0) & pixels.isfinite().all(dim=-1)
        return torch.cat([pixels, score[..., None]], dim=-1).where(found[..., None], 0)

    def _subjects(self, poses: Tensor, views: int) -> Tensor:
        """(B, V, P, K, 3) the body that each view shows in each slot."""
        flat = poses.flatten(0, 1)
        centres = flat.nanmean(dim=1, keepdim=True)
        real = centres[:, 0, 0].isfinite()
        shape = len(poses), views, poses.shape[1]
        others = torch.multinomial(real + 1e-9, math.prod(shape), replacement=True).view(shape)
        chance = torch.rand(shape, device=poses.device)
        real = real.view(len(poses), 1, -1)
        places = centres.view(len(poses), 1, -1, 1, 3)
        places = places.where(real[..., None, None], centres[others[:, :1]])
        wrong = torch.where(real, chance < self.mistaken, chance[:, :1] < self.false_people)
        return torch.where(
            wrong[..., None, None], (flat - centres)[others] + places, poses[:, None]
        )

    @staticmethod
    def _scores(behind: Tensor, hidden: Tensor, wrong: Tensor) -> Tensor:
        """The keypoints' scores, with 0 for a miss.

        They are lower on the body's far side, and where a keypoint is hard for all views.
        """
        view, body = behind[..., :1], behind[:, :1]
        hard = torch.rand_like(body) ** 6 + 4 * behind.clamp(0, 0.1)
        score = 0.92 - 0.3 * torch.rand_like(view) ** 3 - 0.12 * torch.rand_like(behind)
        score = score - hard * torch.rand_like(behind) ** 2
        score = score - hidden * (_uniform(view, 0.1, 1.1) + 0.15 * torch.randn_like(behind))
        score = score - wrong * _uniform(view, 0, 0.6)
        return score * (torch.rand_like(behind) > 0.02 + 0.3 * hard)

    def _views(self, shown: Tensor) -> Tensor:
        """(B, V, P, 1) whether each view has a pose of each body, of which it shows that share.

        Two always have, and those that show most of the body come first.
        """
        body, views = shown[:, :1], shown.shape[1]
        count = _uniform(body, 2, views + 1).floor()
        count = count.where(torch.rand_like(body) < self.fewer_views, views)
        draw = torch.rand_like(shown) - (shown > 0.5).float()
        return draw.argsort(dim=1).argsort(dim=1) < count
