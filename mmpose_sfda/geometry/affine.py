"""Batched affine maps of points and images, as (B, 3, 3) matrices on (x, y, 1) pixels."""

import torch
from torch import Tensor
from torch.nn import functional as F


def from_parts(linear: Tensor, offset: Tensor) -> Tensor:
    """The matrices of `p -> linear @ p + offset`, from (B, 2, 2) and (B, 2)."""
    top = torch.cat([linear, offset[..., None]], dim=-1)
    bottom = torch.eye(3, dtype=top.dtype, device=top.device)[2:].expand(len(top), 1, 3)
    return torch.cat([top, bottom], dim=-2)


def invert(matrix: Tensor) -> Tensor:
    """The inverse maps. Unlike `torch.inverse`, it does not wait for the device."""
    return torch.linalg.inv_ex(matrix).inverse


def transform(matrix: Tensor, points: Tensor) -> Tensor:
    """Map (B, K, 2) points."""
    return points @ matrix[:, :2, :2].mT + matrix[:, None, :2, 2]


def scaled(points: Tensor, x: float, y: float) -> Tensor:
    """(..., 2) points, stretched along each axis."""
    return torch.stack([points[..., 0] * x, points[..., 1] * y], dim=-1)


def mirrors(matrix: Tensor) -> Tensor:
    """(B,) whether each map turns left into right."""
    return matrix[:, 0, 0] * matrix[:, 1, 1] < matrix[:, 0, 1] * matrix[:, 1, 0]


def inside(points: Tensor, size: tuple[int, int]) -> Tensor:
    """Whether (..., 2) points fall on an image of `size` (width, height)."""
    x, y = points.unbind(-1)
    return (x >= -0.5) & (x <= size[0] - 0.5) & (y >= -0.5) & (y <= size[1] - 0.5)


def centred(
    linear: Tensor, shift: Tensor, size: tuple[int, int], new_size: tuple[int, int]
) -> Tensor:
    """Maps that apply `linear` about an image's centre, then put it `shift` off the new centre."""
    moved = linear[..., 0] * ((size[0] - 1) / 2) + linear[..., 1] * ((size[1] - 1) / 2)
    x, y = (shift - moved).unbind(-1)
    offset = torch.stack([x + (new_size[0] - 1) / 2, y + (new_size[1] - 1) / 2], dim=-1)
    return from_parts(linear, offset)


def rotation_and_shear(rotation: Tensor, shear: Tensor) -> Tensor:
    """(B, 2, 2) a shear along x, then a rotation. Both are (B,) degrees."""
    cos, sin = rotation.deg2rad().cos(), rotation.deg2rad().sin()
    slant = -shear.deg2rad().tan()
    return torch.stack([cos, cos * slant - sin, sin, sin * slant + cos], dim=-1).view(-1, 2, 2)


def warp(images: Tensor, matrix: Tensor, size: tuple[int, int], cubic: bool = False) -> Tensor:
    """Resample (B, C, H, W) float images to `size` (width, height); black beyond their edge."""
    rows = invert(matrix)[:, :2].unbind(1)
    # To grid_sample's coordinates, in which -1 and 1 are the centres of the outer pixels.
    spans = (images.shape[3] - 1, images.shape[2] - 1)
    back = torch.stack([row * (2 / span) for row, span in zip(rows, spans)], dim=-1)
    xs, ys = (torch.arange(n, device=images.device)[:, None] for n in size)
    along_x = xs * back[:, None, 0] + (back[:, None, 2] - 1)
    along_y = ys * back[:, None, 1]
    grid = along_x[:, None] + along_y[:, :, None]
    return F.grid_sample(images, grid, "bicubic" if cubic else "bilinear", align_corners=True)
