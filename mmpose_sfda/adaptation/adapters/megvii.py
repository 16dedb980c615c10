"""MMPose's Megvii codec (MSPN and RSN), on batched tensors."""

import cv2
import torch
from mmpose.codecs import MegviiHeatmap
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.adaptation.adapters.heatmap import HeatmapAdapter, Neighbours, last_stage
from mmpose_sfda.geometry.affine import scaled
from mmpose_sfda.geometry.views import Keypoints

_PEAK = 255.0


class MegviiAdapter(HeatmapAdapter):
    """Outputs are (B, K, H, W) heatmaps, scaled from the head's peaks of 255 to peaks of 1."""

    score_offset = 0.5

    def __init__(self, codec: MegviiHeatmap) -> None:
        self.input_size, self.size = tuple(codec.input_size), tuple(codec.heatmap_size)
        self.stride = codec.scale_factor.tolist()
        # OpenCV's small kernels come from a table, and are not quite Gaussian.
        self.taps = torch.tensor(cv2.getGaussianKernel(codec.kernel_size, 0)[:, 0]).float()
        self.blur_radius = codec.kernel_size // 2

    def as_tensor(self, raw: list[Tensor]) -> Tensor:
        return last_stage(raw).float() / _PEAK

    def encode(self, xy: Tensor) -> Tensor:
        """The blur kernel, with a peak of 1, round the cell of each of the (B, K, 2) keypoints."""
        cells = scaled(xy, 1 / self.stride[0], 1 / self.stride[1]).floor().nan_to_num(-1e6)
        falloff = F.pad(self.taps[self.blur_radius :] / self.taps.max(), (0, 1)).to(xy.device)

        def along(axis: int) -> Tensor:
            away = torch.arange(self.size[axis], device=xy.device) - cells[..., axis, None]
            return falloff[away.abs().clamp(max=self.blur_radius + 1).long()]

        return along(1)[..., :, None] * along(0)[..., None, :]

    def decode(self, heatmaps: Tensor) -> Keypoints:
        """The peak of each blurred heatmap. The confidence is the height before the blur."""
        taps = self.taps.to(heatmaps.device)
        kernel = torch.outer(taps, taps).repeat(int(heatmaps.shape[1]), 1, 1, 1)
        blurred = F.conv2d(heatmaps, kernel, padding=self.blur_radius, groups=len(kernel))
        cell = blurred.flatten(2).argmax(dim=2)
        x, y = cell % self.size[0], cell // self.size[0]
        at = Neighbours(blurred, x, y)
        slope = torch.stack([at[1, 0] - at[-1, 0], at[0, 1] - at[0, -1]], dim=-1)
        inside = (x > 1) & (x < self.size[0] - 1) & (y > 1) & (y < self.size[1] - 1)
        cells = torch.stack([x, y], dim=-1) + (0.5 + 0.25 * slope.sign()) * inside[..., None]
        score = heatmaps.amax(dim=(2, 3))
        return Keypoints(scaled(cells, *self.stride), score, score > 0)
