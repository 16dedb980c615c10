"""RegDA: regressive domain adaptation (Jiang et al., CVPR 2021)."""

import math

import torch
from mmpose.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpose_sfda.adaptation.losses.base import Step, run_progress
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.papers.comparators.base import Comparator, features_of
from mmpose_sfda.papers.maps.warping import unit_peaks
from mmpose_sfda.papers.voxelpose_da.discriminator import scale_gradient


def spatial_kl(logits: Tensor, truth: Tensor) -> Tensor:
    """(B, K) the KL divergence of each map's softmax from `truth`, which is scaled to sum to 1.

    Both are (B, K, H, W). Where `truth` is empty, the result is 0.
    """
    chances = F.normalize(truth.flatten(2), p=1, dim=2)
    return F.kl_div(logits.flatten(2).log_softmax(dim=2), chances, reduction="none").sum(dim=2)


def true_and_false(heatmaps: Tensor, sigma: float) -> tuple[Tensor, Tensor]:
    """A Gaussian at each heatmap's peak; and the "ground false" map of the other keypoints'."""
    true = unit_peaks(heatmaps, sigma)
    return true, (true.sum(dim=1, keepdim=True) - true).clamp(0, 1)


@MODELS.register_module()
class RegDALoss(Comparator):
    """An adversarial head learns to confuse the target's keypoints, and the features to stop it.

    The authors' three updates are three terms of one update here. Each reaches only the weights
    that its update moves.

    Args:
        margin: The weight of the adversary's agreement with the main head on the source.
        pull: The share of the adversary's gradient that reaches the features, once warmed up.
        sharpness: The main head's heatmaps, times this, are its logits. A source model that was
            trained to draw unit peaks then starts near the optimum of the KL loss.
    """

    def __init__(
        self, weight: float = 1.0, margin: float = 4.0, pull: float = 0.1, sharpness: float = 10.0
    ) -> None:
        super().__init__(weight)
        self.margin, self.pull, self.sharpness = margin, pull, sharpness

    def attach(self, model: EstimatorWrapper) -> None:
        super().attach(model)
        _, width, keypoints = self.channels(model)
        first, last = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, keypoints, 1)
        for layer in (first, last):
            nn.init.normal_(layer.weight, std=1e-3)
            nn.init.zeros_(layer.get_parameter("bias"))
        norm = nn.BatchNorm2d(width, track_running_stats=False)
        self.adversary = nn.Sequential(first, norm, nn.ReLU(), last)

    def forward(self, step: Step) -> dict[str, Tensor]:
        view, labels = self.source_batch(step)
        source, target = (
            features_of(step.model, step.student_network, each.images)
            for each in (view, step.student_view)
        )
        pull = self.pull * math.tanh(7.5 * run_progress())  # tanh(step / 2000) in 15,000 steps
        main = spatial_kl(self.sharpness * source.heatmaps, self.adapter.encode(labels.xy))
        on_source = self.adversary(scale_gradient(source.head, pull))
        agreement = spatial_kl(on_source, true_and_false(source.heatmaps, self.adapter.sigma)[0])

        true, false = true_and_false(target.heatmaps, self.adapter.sigma)
        held = {name: each.detach() for name, each in self.adversary.named_parameters()}
        resisted = torch.func.functional_call(
            self.adversary, held, scale_gradient(target.head, pull)
        )
        return dict(
            source=((main + self.margin * agreement) * labels.valid).mean(),
            adversary=spatial_kl(self.adversary(target.head.detach()), false).mean(),
            features=spatial_kl(resisted, true).mean(),
        )
