"""Voxel grids, and heatmaps lifted into them."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

Triple = tuple[float, float, float]
_NOWHERE = -3.0  # a sampling position that reads zero


@dataclass(frozen=True)
class Grid:
    """Voxel centres along x, y and z. The first and last lie on the faces of the box."""

    size: Triple  # millimetres
    bins: tuple[int, int, int]
    center: Triple = (0, 0, 0)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if len(value) != 3:
                raise ValueError(f"`{name}` needs x, y and z, not {value}")
            object.__setattr__(self, name, tuple(value))
        if min(self.size) <= 0 or min(self.bins) < 2:
            raise ValueError(f"a grid of {self.size} mm in {self.bins} bins is empty")

    def axes(self, device: torch.device) -> list[Tensor]:
        """The voxels' coordinates along each axis."""
        return [
            torch.linspace(-size / 2, size / 2, bins, device=device) + center
            for size, bins, center in zip(self.size, self.bins, self.center)
        ]

    def points(self, device: torch.device) -> Tensor:
        """(X * Y * Z, 3), with z running fastest."""
        return torch.cartesian_prod(*self.axes(device))

    def peaks(self, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The `count` highest local maxima of (B, X, Y, Z) scores: (B, count, 3) and (B, count)."""
        highest = F.max_pool3d(scores[:, None], 3, stride=1, padding=1)[:, 0]
        score, index = (scores * (scores == highest)).flatten(1).topk(count)
        return self.points(scores.device)[index], score

    def blobs(self, centres: Tensor, sigma: float) -> Tensor:
        """(B, X, Y, Z) unit Gaussians at (B, P, 3) centres. A centre of NaN draws nothing."""
        x, y, z = (
            (-0.5 * ((axis - centres[..., i, None]) / sigma) ** 2).exp().nan_to_num(0)
            for i, axis in enumerate(self.axes(centres.device))
        )
        return (x[..., :, None, None] * y[..., None, :, None] * z[..., None, None, :]).amax(dim=1)

    def soft_argmax(self, logits: Tensor) -> Tensor:
        """The (..., 3) expected positions under the softmax of (..., X, Y, Z) logits."""
        chance = logits.flatten(-3).softmax(dim=-1).view(logits.shape)
        plan = chance.sum(-1)
        margins = plan.sum(-1), plan.sum(-2), chance.flatten(-3, -2).sum(-2)
        return torch.stack([m @ axis for m, axis in zip(margins, self.axes(logits.device))], -1)


def sampling_grid(cells: Tensor, shown: Tensor, size: tuple[int, int]) -> Tensor:
    """(..., 2) cells of a heatmap of `size` as `lift` takes them. Those not `shown` do not vote."""
    grid = cells * cells.new_tensor([2 / (size[0] - 1), 2 / (size[1] - 1)]) - 1
    return torch.where(shown[..., None], grid, _NOWHERE)


def lift(heatmaps: Tensor, grid: Tensor, present: Tensor) -> Tensor:
    """(B, J, N): at each of N points, the mean of the heatmaps of the views that see it, in 0..1.

    Args:
        heatmaps: (B, V, J, H, W), zero in views that are not present.
        grid: (B, V, N, 2) from `sampling_grid`.
        present: (B, V).
    """
    values = F.grid_sample(heatmaps.flatten(0, 1), grid.flatten(0, 1)[:, None], align_corners=True)
    total = values.view(*heatmaps.shape[:3], -1).sum(dim=1)
    votes = ((grid[..., 0] != _NOWHERE) & present[..., None]).sum(dim=1, keepdim=True)
    return (total / votes.clamp(min=1)).clamp(0, 1)
