"""MMPose's MSRA and UDP codecs, on batched tensors."""

from typing import Any

import torch
from mmpose.codecs import MSRAHeatmap, UDPHeatmap
from mmpose.models.utils.tta import flip_heatmaps
from torch import Tensor

from mmpose_sfda.adaptation.adapters.base import Adapter
from mmpose_sfda.geometry import gaussians
from mmpose_sfda.geometry.affine import scaled
from mmpose_sfda.geometry.views import Keypoints

# Where a heatmap is nearly flat, a Newton step can land anywhere.
_MAX_NEWTON_STEP = 2.0


def last_stage(output: Any) -> Tensor:
    """A heatmap head's final output. Some heads give one for each stage."""
    return output[-1] if isinstance(output, list | tuple) else output


class Neighbours:
    """The values of (B, K, H, W) heatmaps around their peaks. The edge repeats."""

    def __init__(self, heatmaps: Tensor, x: Tensor, y: Tensor) -> None:
        height, width = heatmaps.shape[-2:]
        steps = torch.arange(-2, 3, device=heatmaps.device)
        rows = (y[..., None] + steps).clamp(0, height - 1)
        columns = (x[..., None] + steps).clamp(0, width - 1)
        cells = rows[..., :, None] * width + columns[..., None, :]
        self.values = heatmaps.flatten(2).gather(2, cells.flatten(2))

    def __getitem__(self, step: tuple[int, int]) -> Tensor:
        return self.values[..., (step[1] + 2) * 5 + step[0] + 2]


class HeatmapAdapter(Adapter):
    """Outputs are (B, K, H, W) heatmaps."""

    def __init__(self, codec: MSRAHeatmap | UDPHeatmap) -> None:
        self.input_size = tuple(codec.input_size)
        self.size: tuple[int, int] = tuple(codec.heatmap_size)
        self.stride: list[float] = codec.scale_factor.tolist()
        self.sigma: float = codec.sigma
        self.udp = isinstance(codec, UDPHeatmap)
        self.subpixel: bool = self.udp or codec.unbiased
        self.blur_radius: int = codec.blur_kernel_size // 2

    def as_tensor(self, raw: Any) -> Tensor:
        return last_stage(raw)

    def encode(self, xy: Tensor) -> Tensor:
        """A Gaussian at each of the (B, K, 2) keypoints: H(y) in MAPS."""
        cells = scaled(xy, 1 / self.stride[0], 1 / self.stride[1])
        centres = cells if self.subpixel else (cells + 0.5).floor()
        return gaussians.render(centres, self.size, self.sigma)

    def decode(self, heatmaps: Tensor) -> Keypoints:
        """Each heatmap's peak, whose height is the confidence."""
        heatmaps = heatmaps.contiguous()
        score, cell = heatmaps.flatten(2).max(dim=2)
        x, y = cell % self.size[0], cell // self.size[0]
        refine = self._newton_step if self.subpixel else self._quarter_step
        cells = torch.stack([x, y], dim=-1) + refine(heatmaps, x, y)
        return Keypoints(scaled(cells, *self.stride), score, score > 0)

    def unflip(self, output: Tensor, flip_indices: list[int], test_cfg: dict[str, Any]) -> Tensor:
        return flip_heatmaps(output, flip_indices, shift_heatmap=test_cfg.get("shift_heatmap"))

    def error(self, heatmaps: Tensor, keypoints: Keypoints) -> Tensor:
        """(B, K) mean squared error against `keypoints`; 0 where they are not valid."""
        return self.distance(heatmaps, self.encode(keypoints.xy)) * keypoints.valid

    def distance(self, heatmaps: Tensor, other: Tensor) -> Tensor:
        """(B, K) mean squared error between two sets of heatmaps."""
        return (heatmaps - other).square().mean(dim=(2, 3))

    def mixup_error(self, mixed: Tensor, first: Tensor, second: Tensor, ratio: float) -> Tensor:
        """(B, K) error of the output for a mixed image against the mix of the two outputs."""
        return self.distance(mixed, torch.lerp(second, first, ratio))

    def _quarter_step(self, heatmaps: Tensor, x: Tensor, y: Tensor) -> Tensor:
        at = Neighbours(heatmaps, x, y)
        along_x = (at[1, 0] - at[-1, 0]).sign() * ((x > 1) & (x < self.size[0] - 1) & (y > 0))
        along_y = (at[0, 1] - at[0, -1]).sign() * ((y > 1) & (y < self.size[1] - 1) & (x > 0))
        return 0.25 * torch.stack([along_x, along_y], dim=-1)

    def _newton_step(self, heatmaps: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """DARK: the step to the top of a parabola through the log of the blurred heatmap."""
        opencv_sigma = 0.3 * (self.blur_radius - 1) + 0.8
        blurred = gaussians.blur(heatmaps, opencv_sigma, self.blur_radius)
        gain = heatmaps.amax(dim=(2, 3)) / blurred.amax(dim=(2, 3))
        at = Neighbours(blurred, x, y)
        at.values = (at.values * gain[..., None]).clamp(min=1e-3 if self.udp else 1e-10).log()
        dx, dy = (at[1, 0] - at[-1, 0]) / 2, (at[0, 1] - at[0, -1]) / 2
        reach = 1 if self.udp else 2
        dxx = (at[reach, 0] - 2 * at[0, 0] + at[-reach, 0]) / reach**2
        dyy = (at[0, reach] - 2 * at[0, 0] + at[0, -reach]) / reach**2
        if self.udp:
            dxy = (at[1, 1] - 2 * at[0, 0] + at[-1, -1] - dxx - dyy) / 2
        else:
            dxy = (at[1, 1] - at[1, -1] - at[-1, 1] + at[-1, -1]) / 4
            clear = (x > 1) & (x < self.size[0] - 2) & (y > 1) & (y < self.size[1] - 2)
            dx, dy = dx * clear, dy * clear
        step = torch.stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy], dim=-1)
        step = step / (dxx * dyy - dxy**2)[..., None]
        # OpenVINO gives zeros for the ONNX form of `nan_to_num`.
        return step.where(step.abs() < torch.inf, 0.0).clamp(-_MAX_NEWTON_STEP, _MAX_NEWTON_STEP)
