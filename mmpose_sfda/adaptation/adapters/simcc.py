"""MMPose's SimCC codec (RTMPose), on batched tensors."""

import math
from typing import Any

import torch
from mmpose.codecs import SimCCLabel
from mmpose.models.utils.tta import flip_vectors
from torch import Tensor

from mmpose_sfda.adaptation.adapters.base import Adapter
from mmpose_sfda.geometry.views import Keypoints


class SimCCAdapter(Adapter):
    """Outputs are (B, K, W + H) logits: the bins along x, then those along y.

    Args:
        loss: The head's own. Its temperatures say what the logits mean.
    """

    def __init__(self, codec: SimCCLabel, loss: Any) -> None:
        self.input_size = tuple(codec.input_size)
        self.codec, self.split = codec, codec.simcc_split_ratio
        self.bins = [round(side * self.split) for side in self.input_size]
        self.beta = getattr(loss, "beta", 1.0)
        self.label_beta = loss.label_beta if getattr(loss, "label_softmax", False) else None

    def as_tensor(self, raw: tuple[Tensor, Tensor]) -> Tensor:
        return torch.cat(raw, dim=-1)

    def encode(self, xy: Tensor) -> Tensor:
        """The codec's labels for (B, K, 2) keypoints."""
        labels = []
        for axis, offset in enumerate(self._offsets((xy * self.split).round())):
            if self.codec.smoothing_type == "standard":
                smoothing = self.codec.label_smooth_weight
                labels.append(
                    torch.where(offset == 0, 1 - smoothing, smoothing / (self.bins[axis] - 1))
                )
            else:
                sigma = float(self.codec.sigma[axis])
                area = sigma * math.sqrt(2 * math.pi) if self.codec.normalize else 1.0
                labels.append((-0.5 * (offset / sigma) ** 2).exp() / area)
        return torch.cat(labels, dim=-1)

    def decode(self, output: Tensor) -> Keypoints:
        """The likeliest bins. Logits have no fixed scale, so confidence is the mass near them."""
        peaks = torch.stack([axis.argmax(dim=-1) for axis in output.split(self.bins, -1)], dim=-1)
        x, y = (
            (log.exp() * (offset.abs() <= sigma)).sum(dim=-1)
            for log, offset, sigma in zip(
                self._log_softmax(output, self.beta).split(self.bins, -1),
                self._offsets(peaks),
                self.codec.sigma.tolist(),
            )
        )
        return Keypoints(peaks / self.split, (x * y).sqrt(), x * y > 0)

    def unflip(self, output: Tensor, flip_indices: list[int], test_cfg: dict[str, Any]) -> Tensor:
        return self.as_tensor(flip_vectors(*output.split(self.bins, -1), flip_indices))

    def error(self, output: Tensor, keypoints: Keypoints) -> Tensor:
        labels = self.encode(keypoints.xy)
        if self.label_beta is not None:
            labels = self._log_softmax(labels, self.label_beta).exp()
        return self._divergence(output, labels) * keypoints.valid

    def mixup_error(self, mixed: Tensor, first: Tensor, second: Tensor, ratio: float) -> Tensor:
        """Probabilities mix; logits would not."""
        first, second = (self._log_softmax(each, self.beta).exp() for each in (first, second))
        return self._divergence(mixed, torch.lerp(second, first, ratio))

    def _divergence(self, output: Tensor, target: Tensor) -> Tensor:
        """Kullback-Leibler, summed over both axes."""
        log = self._log_softmax(output, self.beta)
        return (torch.xlogy(target, target) - target * log).sum(dim=-1)

    def _log_softmax(self, values: Tensor, beta: float) -> Tensor:
        return torch.cat(
            [axis.log_softmax(-1) for axis in (values * beta).split(self.bins, -1)], -1
        )

    def _offsets(self, centres: Tensor) -> list[Tensor]:
        """For each axis, (B, K, bins) distances from the (B, K, 2) `centres`."""
        return [
            torch.arange(bins, device=centres.device) - centres[..., axis, None]
            for axis, bins in enumerate(self.bins)
        ]
