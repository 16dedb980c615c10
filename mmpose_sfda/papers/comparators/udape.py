"""UDAPE: a unified framework for domain adaptive pose estimation (Kim et al., ECCV 2022)."""

from dataclasses import dataclass
from typing import Any

import torch
from mmengine.logging import print_log
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.losses.base import Step, regression_loss
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.papers.comparators.base import Comparator
from mmpose_sfda.papers.comparators.style import StyleNetwork, adain
from mmpose_sfda.papers.maps.losses import ConsistencyLoss


@dataclass(frozen=True)
class Occlusion:
    """Covers one confident keypoint of an image with a square from elsewhere in that image."""

    chance: float = 0.5  # for each image
    threshold: float = 0.9  # the confidence that the keypoint needs
    size: float = 20 / 256  # share of the longer side

    def __call__(self, images: Tensor, labels: Keypoints) -> Tensor:
        """(B, 3, H, W) images, given `labels` in their pixels."""
        each = torch.arange(len(images), device=images.device)
        eligible = labels.valid & (labels.score >= self.threshold)
        draw, chosen = (torch.rand_like(labels.score) + 2 * eligible).max(dim=1)
        covers = (draw >= 2) & (torch.rand_like(draw) < self.chance)
        side = round(self.size * max(images.shape[2:]))
        places, inside = [], []
        for centre, length in zip(labels.xy[each, chosen].T, images.shape[:1:-1]):
            steps = torch.arange(length, device=images.device)
            offset = steps - (centre - (side - 1) / 2).round().long()[:, None]
            start = torch.randint_like(each, max(1, length - side + 1))[:, None]
            places.append((start + offset).clamp(0, length - 1))
            inside.append((offset >= 0) & (offset < side))
        patches = images[each[:, None, None], :, places[1][..., None], places[0][:, None]]
        covered = covers[:, None, None] & inside[1][..., None] & inside[0][:, None]
        return patches.movedim(3, 1).where(covered[:, None], images)


def teacher_labels(step: Step, heatmaps: Tensor) -> Keypoints:
    """The peaks of the teacher's `heatmaps` of `step.teacher_input`, in the student's view."""
    found = step.teacher_input.to_image(step.model.adapter.decode(heatmaps))
    return step.student_view.to_view(step.crops.restrict(found))


@MODELS.register_module()
class UDAPELoss(Comparator):
    """A mean teacher beside the source loss, with each domain restyled as the other.

    Args:
        quantile: As for `ConsistencyLoss`.
        occlusion: The fields of `Occlusion`.
        restyle: The chance that a step restyles the source's images, and the teacher's.
        encoder, decoder: The weight files of a `StyleNetwork`. Without them, AdaIN acts on the
            colour channels themselves, and so carries over no texture.
    """

    def __init__(
        self,
        weight: float = 1.0,
        quantile: float = 0.5,
        occlusion: dict[str, Any] | None = None,
        restyle: float = 0.5,
        encoder: str | None = None,
        decoder: str | None = None,
    ) -> None:
        super().__init__(weight)
        self.consistency = ConsistencyLoss(quantile=quantile)
        self.occlude, self.restyle = Occlusion(**(occlusion or {})), restyle
        self._files = encoder, decoder
        self._style: list[StyleNetwork] = []  # in a list, so that it is neither trained nor saved

    def check(self, loader: DataLoader) -> None:
        super().check(loader)
        self._style = [*filter(None, [StyleNetwork.of(*self._files)])]
        if not self._style:
            print_log("UDAPE has no `encoder` and `decoder`: it restyles colours alone", "current")

    @torch.no_grad()
    def restyled(self, content: Tensor, style: Tensor) -> Tensor:
        """By chance `content` as it is, and else in the other's style at a random strength."""
        luck, strength = torch.rand(2).tolist()
        if luck >= self.restyle:
            return content
        transfer = self._style[0].to(content.device) if self._style else adain
        return transfer(content, style, strength).clamp(0, 255)

    def forward(self, step: Step) -> dict[str, Tensor]:
        source, truth = self.source_batch(step)
        target = step.teacher_input.images
        labels = teacher_labels(step, step.teacher(self.restyled(target, source.images)))
        on_source = step.student(self.restyled(source.images, target))
        on_target = step.student(self.occlude(step.student_view.images, labels))
        return dict(
            source=regression_loss(self.adapter, on_source, truth).mean(),
            consistency=self.consistency.error(self.adapter, on_target, labels),
        )
