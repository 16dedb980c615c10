"""Gaussian blobs on pixel grids."""

import torch
from torch import Tensor
from torch.nn import functional as F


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
    taps = torch.arange(-radius, radius + 1, device=images.device)
    weights = (-0.5 * (taps / sigma) ** 2).clamp(min=-60).exp()
    weights = (weights / weights.sum(-1, keepdim=True)).expand(*images.shape[:-2], 1, len(taps))
    rows, planes = weights.reshape(-1, 1, 1, len(taps)), images.flatten(0, -3)[None]
    planes = F.conv2d(planes, rows, padding=(0, radius), groups=len(rows))
    return F.conv2d(planes, rows.mT, padding=(radius, 0), groups=len(rows)).view(images.shape)
