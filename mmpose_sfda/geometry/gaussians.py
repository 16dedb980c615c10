"""Gaussian blobs on pixel grids."""

import torch
from torch import Tensor


def render(xy: Tensor, size: tuple[int, int], sigma: float | Tensor) -> Tensor:
    """(..., H, W) unit peaks at (..., 2) points, cut off 3 sigma from the nearest pixel.

    `sigma` is a number, or a tensor that broadcasts to (..., 1).
    """

    def along(centre: Tensor, length: int) -> Tensor:
        cells = torch.arange(length, device=xy.device)
        near = (cells - (centre + 0.5).floor()).abs() <= 3 * sigma
        return torch.where(near, (-0.5 * ((cells - centre) / sigma) ** 2).exp(), 0)

    return along(xy[..., 1:], size[1])[..., :, None] * along(xy[..., :1], size[0])[..., None, :]


def blur(images: Tensor, sigma: float | Tensor, radius: int) -> Tensor:
    """Blur (..., H, W) images, taking zeros beyond their edge.

    `sigma` is a number, or a tensor that broadcasts to (..., 1, 1).
    """

    def band(length: int) -> Tensor:
        cells = torch.arange(length, device=images.device)
        distance = cells - cells[:, None]
        taps = torch.arange(-radius, radius + 1, device=images.device)
        total = (-0.5 * (taps / sigma) ** 2).exp().sum(-1, keepdim=True)
        weights = (-0.5 * (distance / sigma) ** 2).exp() / total
        return torch.where(distance.abs() <= radius, weights, 0)

    return band(images.shape[-2]) @ images @ band(images.shape[-1])
