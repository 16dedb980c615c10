"""MMPose's regression codecs (DeepPose, RLE, integral regression), on batched tensors."""

from typing import Any

import torch
from mmpose.models.utils.tta import flip_coordinates
from torch import Tensor

from mmpose_sfda.adaptation.adapters.base import Adapter
from mmpose_sfda.geometry.affine import scaled
from mmpose_sfda.geometry.views import Keypoints


class RegressionAdapter(Adapter):
    """Outputs are (B, K, 2) shares of the input's sides. RLE adds the logits of two sigmas."""

    has_confidence = False

    def __init__(self, input_size: tuple[int, int]) -> None:
        self.input_size = input_size

    def as_tensor(self, raw: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        return raw[0] if isinstance(raw, tuple) else raw  # integral heads add their heatmaps

    def encode(self, xy: Tensor) -> Tensor:
        """The codec's labels for (B, K, 2) keypoints."""
        return scaled(xy, 1 / self.input_size[0], 1 / self.input_size[1])

    def decode(self, output: Tensor) -> Keypoints:
        """The scores are MMPose's: 1, less the mean sigma if there is one."""
        score = 1 - output[..., 2:].sigmoid().sum(dim=-1) / 2
        return Keypoints(scaled(output, *self.input_size), score, score > 0)

    def unflip(self, output: Tensor, flip_indices: list[int], test_cfg: dict[str, Any]) -> Tensor:
        shift = test_cfg.get("shift_coords", True)
        return flip_coordinates(output.clone(), flip_indices, shift, self.input_size)

    def average(self, first: Tensor, second: Tensor) -> Tensor:
        """RLE's sigmas are averaged, not their logits."""
        sigmas = (first[..., 2:].sigmoid() + second[..., 2:].sigmoid()) / 2
        return torch.cat([(first + second)[..., :2] / 2, sigmas.logit(1e-7)], dim=-1)

    def error(self, output: Tensor, keypoints: Keypoints) -> Tensor:
        return self._distance(output, self.encode(keypoints.xy)) * keypoints.valid

    def mixup_error(self, mixed: Tensor, first: Tensor, second: Tensor, ratio: float) -> Tensor:
        """The two losses mix. A point between two poses is in neither image."""
        first, second = (self._distance(mixed, each[..., :2]) for each in (first, second))
        return torch.lerp(second, first, ratio)

    def _distance(self, output: Tensor, labels: Tensor) -> Tensor:
        """L1. Sigmas follow the error, so that RLE's scores keep their meaning."""
        error = (output[..., :2] - labels).abs()
        if output.shape[-1] == 4:
            error = error + 0.1 * (output[..., 2:].sigmoid() - error.detach()).abs()
        return error.mean(dim=-1)
