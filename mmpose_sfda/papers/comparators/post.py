"""POST: prior-guided source-free adaptation (Raychaudhuri et al., ICCV 2023)."""

from typing import Any

import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.losses.base import Step, run_progress
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import View
from mmpose_sfda.papers.comparators.base import Comparator, aligned, features_of
from mmpose_sfda.papers.comparators.pose_prior import PosePrior
from mmpose_sfda.papers.comparators.udape import Occlusion, teacher_labels
from mmpose_sfda.papers.maps.losses import ConsistencyLoss

_WARM_UP = 7 / 30  # of the run, in which the twins count half and the prior not at all


def barlow_twins(first: Tensor, second: Tensor) -> Tensor:
    """How far the correlations between two (B, D) sets of features are from the identity."""
    first, second = (
        (each - each.mean(dim=0)) / (each.var(dim=0) + 1e-8).sqrt() for each in (first, second)
    )
    correlation = first.T @ second / len(first)
    own = correlation.diagonal()
    return (own - 1).square().sum() + 0.005 * (correlation.square().sum() - own.square().sum())


def soft_argmax(heatmaps: Tensor, sharpness: float = 500) -> Tensor:
    """(B, K, 2) the expected cell under the softmax of (B, K, H, W) heatmaps."""
    chance = (sharpness * heatmaps).flatten(2).softmax(dim=2).view_as(heatmaps)
    margins = chance.sum(dim=2), chance.sum(dim=3)
    return torch.stack([each @ torch.arange(each.shape[2]).to(each) for each in margins], dim=-1)


def _pooled(features: Tensor, seen: View, crops: View) -> Tensor:
    """(B, C) the mean of a view's features, once they are turned back to lie over `crops`."""
    stride = [(side - 1) / (cells - 1) for side, cells in zip(seen.size, features.shape[:1:-1])]
    return aligned(features, seen, crops, stride).mean(dim=(2, 3))


@MODELS.register_module()
class POSTLoss(Comparator):
    """A mean teacher with a frozen head, Barlow twins on the features, and a pose prior.

    Args:
        prior: The checkpoint of a `PosePrior`, or its finished run's folder.
        prior_hint: How to get that, shown if it is missing.
        quantile: As for `ConsistencyLoss`.
        occlusion: The fields of `Occlusion`.
    """

    uses_source = False

    def __init__(
        self,
        prior: str | None = None,
        prior_hint: str = "Train a PosePrior on the source's poses.",
        weight: float = 1.0,
        twins_weight: float = 1e-6,
        prior_weight: float = 1e-6,
        quantile: float = 0.5,
        occlusion: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(weight)
        self.consistency = ConsistencyLoss(quantile=quantile)
        self.occlude = Occlusion(**(occlusion or {}))
        self.twins_weight, self.prior_weight = twins_weight, prior_weight
        self._file, self._hint = prior, prior_hint

    def attach(self, model: EstimatorWrapper) -> None:
        super().attach(model)
        model.get_submodule("student.head").requires_grad_(False)

    def check(self, loader: DataLoader) -> None:
        if loader.batch_size == 1:
            raise InputError("POSTLoss correlates a batch. Use a `batch_size` of at least 2.")
        # In a list, so that it is not saved: a test or an export then needs no prior.
        self._prior = [PosePrior.load(self._file, self._hint)]
        dataset: Any = loader.dataset
        self._prior[0].check_keypoints(dataset.metainfo["num_keypoints"])

    def forward(self, step: Step) -> dict[str, Tensor]:
        model, view = step.model, step.student_view
        with torch.no_grad():
            taught = features_of(model, step.teacher_network, step.teacher_input.images)
        labels = teacher_labels(step, taught.heatmaps)
        seen = features_of(model, step.student_network, self.occlude(view.images, labels))
        plain = RandomView()(step.crops, view.size)
        twins = barlow_twins(
            _pooled(seen.backbone, view, plain), _pooled(taught.backbone, step.teacher_input, plain)
        )
        distance = self._prior[0].to(view.images.device)(soft_argmax(seen.heatmaps)).mean()
        is_warm = run_progress() >= _WARM_UP
        return dict(
            consistency=self.consistency.error(self.adapter, seen.heatmaps, labels),
            twins=self.twins_weight * (1 if is_warm else 0.5) * twins,
            prior=self.prior_weight * is_warm * distance,
        )
