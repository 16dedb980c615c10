"""A small keypoint head that is fitted to the frozen features of a vision transformer."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmpose_sfda.engine.precision import Precision
from mmpose_sfda.geometry import affine, gaussians

_WIDTH, _BATCH, _RATE, _JITTER = 64, 12, 2e-3, 0.06
_SIGMA = 1.2  # of the target, in cells


def _block(dilation: int) -> nn.Module:
    return nn.Sequential(
        *(nn.GroupNorm(8, _WIDTH), nn.GELU(), nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)),
        *(nn.GroupNorm(8, _WIDTH), nn.GELU()),
        nn.Conv2d(_WIDTH, _WIDTH, 3, padding=dilation, dilation=dilation),
    )


def _jittered(features: Tensor, cells: Tensor, mirrored: bool) -> tuple[Tensor, Tensor]:
    """(B, C, H, W) features under a slight affine map, and where (B, K, 2) cells then lie."""
    back = (
        torch.eye(2, 3, device=cells.device) + _JITTER * cells.new_empty(len(cells), 2, 3).normal_()
    )
    grid = F.affine_grid(back, list(features.shape), align_corners=False)
    half = cells.new_tensor(features.shape[:1:-1])  # of the grid of cells, which is twice as fine
    signed = half * cells.new_tensor([-1 if mirrored else 1, 1])
    forth = affine.invert(affine.from_parts(back[..., :2], back[..., 2]))
    places = affine.transform(forth, (cells + 0.5 - half) / signed) * signed + half - 0.5
    return F.grid_sample(features, grid, align_corners=False), places


class FeatureHead(nn.Module):
    """Gives each keypoint a distribution over a grid with two cells to a patch's side.

    Features are (B, M, C, H, W), where M is 1, or 2 for those of the mirrored crop as well.

    Args:
        flip_indices: (K,) each keypoint's partner on the other side.
    """

    flip_indices: Tensor

    def __init__(self, features: Tensor, flip_indices: Tensor, precision: Precision) -> None:
        super().__init__()
        self.precision = precision
        self.register_buffer("flip_indices", flip_indices)
        self.stem = nn.Sequential(nn.Dropout2d(0.3), nn.Conv2d(features.shape[2], _WIDTH, 1))
        self.position = nn.Parameter(torch.zeros(1, _WIDTH, 8, 8))
        self.before, self.after = _block(1), _block(2)
        self.attention = nn.TransformerEncoderLayer(
            _WIDTH, 4, 2 * _WIDTH, dropout=0, batch_first=True, norm_first=True
        )
        self.last = nn.Conv2d(_WIDTH, 4 * len(flip_indices), 3, padding=1)
        self.to(features.device).to(memory_format=torch.channels_last)

    def forward(self, features: Tensor, mirrored: bool) -> Tensor:
        """(B, K, 2H, 2W) log probabilities in the plain crop, from one of the M sets."""
        with self.precision.on(features.device):
            hidden = self.stem(features.float().contiguous(memory_format=torch.channels_last))
            hidden = hidden + F.interpolate(self.position, hidden.shape[2:], mode="bilinear")
            hidden = hidden + self.before(hidden)
            hidden = self.attention(hidden.flatten(2).mT).mT.reshape(hidden.shape)
            hidden = hidden + self.after(hidden)
            logits = F.pixel_shuffle(self.last(F.gelu(hidden)), 2).float()
        logits = logits[:, self.flip_indices].flip(-1) if mirrored else logits
        return logits.flatten(2).log_softmax(dim=2).view(logits.shape)

    def fit(self, features: Tensor, rows: Tensor, cells: Tensor, valid: Tensor, steps: int) -> Self:
        """Learn the `valid` ones of (N, K, 2) keypoints on the grid, from some `rows` of all."""
        optimizer = torch.optim.AdamW(self.parameters(), _RATE, weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, steps + 20, pct_start=0.1)
        with torch.enable_grad():
            for step in range(steps):
                drawn = rows[torch.randint(len(rows), (_BATCH,), device=rows.device)]
                side = step % features.shape[1]
                moved, places = _jittered(features[drawn, side].float(), cells[drawn], side == 1)
                output = self(moved, mirrored=side == 1)
                target = gaussians.render(places, output.shape[:1:-1], _SIGMA).flatten(2)
                entropy = -(output.flatten(2) * F.normalize(target, p=1, dim=2)).sum(dim=2)
                optimizer.zero_grad()
                (entropy * valid[drawn]).mean().backward()
                optimizer.step()
                schedule.step()
        return self.eval()

    @torch.no_grad()
    def heatmaps(self, features: Tensor) -> Tensor:
        """(B, K, 2H, 2W), scaled so that a keypoint that it is sure of peaks near 1."""
        sides = [self(each, side == 1).exp() for side, each in enumerate(features.unbind(1))]
        return torch.stack(sides).mean(dim=0) * (2 * torch.pi * _SIGMA**2)
