"""CC-SSL: consistency-constrained semi-supervised learning (Mu et al., CVPR 2020)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import torch
from mmpose.registry import MODELS
from torch import Tensor
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.labelling import (
    LABELLERS,
    REFINERS,
    Labeller,
    Labelling,
    Labels,
    Refiner,
)
from mmpose_sfda.adaptation.losses.base import Step, regression_loss
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.rounds import PipelineRound, Selection
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import affine
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.papers.comparators.base import Comparator, aligned_heatmaps


@LABELLERS.register_module()
@dataclass
class MeanHeatmap(Labeller):
    """Labels a crop with the peaks of its mean heatmap, over the plain view and random ones.

    Args:
        views: How many random views there are.
        view: The fields of their `RandomView`. Its turns have a standard deviation of 30 degrees.
    """

    views: int = 4
    view: dict[str, Any] = field(default_factory=lambda: dict(rotation=52, scale=(0.75, 1.25)))

    def cost(self, crops: int) -> float:
        return crops * (1 + self.views)

    @torch.no_grad()
    def __call__(self, pool: Pool) -> Labels:
        model, adapter = pool.model, pool.model.adapter
        draws = [RandomView()] + [model.allowed(RandomView(**self.view))] * self.views

        def label(crops: View) -> Keypoints:
            views = [draw(crops, adapter.input_size) for draw in draws]
            heatmaps = [
                aligned_heatmaps(model.run(pool.network, each.images), each, views[0], adapter)
                for each in views
            ]
            return views[0].to_image(adapter.decode(torch.stack(heatmaps).mean(dim=0)))

        return Labels(Keypoints(*pool.map(label)))


def consecutive(paths: Sequence[str]) -> list[tuple[int, int]]:
    """The places of each two files whose names differ by 1 in a last number, earliest first.

    A file that is listed twice shows several animals, and is left out.
    """
    places: dict[tuple[str, int], int] = {}
    counts = Counter(paths)
    for place, path in enumerate(paths):
        if counts[path] == 1 and (parts := re.fullmatch(r"(.*?)(\d+)\.\w+", path)):
            places[parts[1], int(parts[2])] = place
    return [(places[a, n], places[a, n + 1]) for a, n in sorted(places) if (a, n + 1) in places]


@REFINERS.register_module()
@dataclass
class OpticalFlow(Refiner):
    """Where a keypoint's confidence drops, the last frame's label is carried over in its place.

    The frames are image files with consecutive numbers.

    Args:
        decay: A carried label keeps this share of its confidence, and wins if that is higher.
        window: The side of Lucas and Kanade's window, in the crop's pixels.
        farthest: A label that moved more of those pixels is not carried.
    """

    decay: float = 0.9
    window: int = 15
    farthest: float = 15

    def carried(self, before: View, after: View, xy: Tensor) -> tuple[Tensor, Tensor]:
        """The image's (K, 2) points one frame on, and (K,) whether each could be followed."""
        before = before.warped(after.matrix @ affine.invert(before.matrix), after.size)
        first, second = (each.images[0].float().mean(0).byte().numpy() for each in (before, after))
        start = affine.transform(after.matrix, xy[None])[0].numpy()
        end, found, _ = cv2.calcOpticalFlowPyrLK(
            first, second, start, None, winSize=(self.window, self.window)
        )
        followed = (found[:, 0] > 0) & (np.linalg.norm(end - start, axis=1) <= self.farthest)
        moved = affine.transform(affine.invert(after.matrix), torch.from_numpy(end)[None])[0]
        return moved, torch.from_numpy(followed)

    def __call__(self, labels: Labels, pool: Pool) -> Labels:
        if not hasattr(pool.dataset, "dataset"):
            raise InputError("OpticalFlow reads a data set of numbered image files. Remove it.")
        indices = pool.indices.tolist()
        paths = [pool.dataset.dataset.get_data_info(index)["img_path"] for index in indices]
        xy, score, valid = (each.clone() for each in labels.keypoints)
        for last, now in consecutive(paths):
            crops = (pool.dataset[indices[place]]["view"] for place in (last, now))
            before, after = (View(*(part[None] for part in crop)) for crop in crops)
            moved, followed = self.carried(before, after, xy[last])
            kept = self.decay * score[last]
            wins = followed & valid[last] & (score[now] < kept)
            xy[now, wins], score[now, wins], valid[now, wins] = moved[wins], kept[wins], True
        return labels.changed(xy=xy, score=score, valid=valid)


class ConfidentRounds(PipelineRound):
    """CC-SSL's labelling. Each round keeps its one of `shares` of all keypoints, the surest."""

    def __init__(self, shares: Sequence[float], video: bool) -> None:
        if not shares or not all(0 < share <= 1 for share in shares):
            raise InputError(f"A share of the labels must be above 0 and at most 1: {shares}.")
        refiners = [dict(type="OpticalFlow")] if video else []
        super().__init__(Labelling(dict(type="MeanHeatmap"), refiners=refiners))
        self.shares, self.count = shares, len(shares)

    def cost(self, crops: int) -> float:
        return self.count * super().cost(crops)

    def select(self, pool: Pool, number: int) -> Selection:
        selection = super().select(pool, number)
        scores = selection.labels[selection.selected, :, 2].flatten()
        least = scores.topk(max(1, round(self.shares[number] * len(scores)))).values[-1]
        selection.labels[..., 3] *= selection.labels[..., 2] >= least
        return selection


@MODELS.register_module()
class CCSSLLoss(Comparator):
    """The source loss, and pseudo labels that are made anew in rounds, more of them each time.

    Args:
        target_weight: Of the pseudo labels, beside the source's 1.
        shares: The share of the keypoints that each round keeps.
        video: Whether the target's images are numbered frames; see `OpticalFlow`.
    """

    def __init__(
        self,
        weight: float = 1.0,
        target_weight: float = 10.0,
        shares: Sequence[float] = (0.2, 0.4, 0.6, 0.8, 0.8, 0.8),
        video: bool = False,
    ) -> None:
        super().__init__(weight)
        self.target_weight, self._rounds = target_weight, ConfidentRounds(shares, video)

    def rounds(self, loader: DataLoader) -> ConfidentRounds:
        return self._rounds

    def forward(self, step: Step) -> dict[str, Tensor]:
        view, truth = self.source_batch(step)
        source = regression_loss(self.adapter, step.student(view.images), truth).mean()
        target = step.supervised_loss(step.target["view"], step.target["keypoints"])
        return dict(source=source, target=self.target_weight * target)
