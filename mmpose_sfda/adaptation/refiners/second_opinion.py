"""A second model, which makes other mistakes than the user's, has a say in every label."""

import logging
import math
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from mmengine.dist import broadcast_object_list
from mmengine.logging import print_log
from mmpose.codecs import MSRAHeatmap
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.adaptation.adapters import HeatmapAdapter
from mmpose_sfda.adaptation.labelling import REFINERS, Labels, Refiner, above_floor
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.refiners.facing import body_parts, runs_of, swapped
from mmpose_sfda.adaptation.refiners.feature_head import FeatureHead
from mmpose_sfda.adaptation.refiners.features import Features
from mmpose_sfda.engine import budget
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import affine, gaussians
from mmpose_sfda.geometry.views import Keypoints

_FEWEST_CROPS, _MOST_AT_ONCE, _BATCH = 128, 2000, 32
_SELDOM = 0.25  # a keypoint that the model finds in fewer of the crops is not learnt
_MOST_LABELLED, _LABELLED_SHARE = 128, 1 / 3  # crops with true labels, and their share of a batch
_SCENES = 24  # the footage is cut into about so many, which the heads share out
_VOTE_SIGMA = 1.25  # in cells
# What each opinion grants a place that it does not believe in, so that neither has a veto.
_DOUBT_OF_VOTES, _DOUBT_OF_HEAD = 0.02, 0.003


def scenes(clips: np.ndarray) -> np.ndarray:
    """Numbers runs of neighbouring crops. A short clip is never cut, and a long one is."""
    length = math.ceil(len(clips) / _SCENES)
    _, starts, own, counts = np.unique(clips, True, True, True)
    places = np.where(counts[own] <= length, starts[own], np.arange(len(clips)))
    return np.unique(places // length, return_inverse=True)[1]


def combined(votes: Tensor, head: Tensor, flip_indices: Tensor, weight: float = 2) -> Tensor:
    """One set of (B, K, H, W) heatmaps out of two: a geometric mean, with a `weight` for `votes`.

    Each place is then shared between a keypoint and its twin on the other side, so that a left
    and a right limb do not both settle on the one that is easier to see.
    """
    both = ((votes + _DOUBT_OF_VOTES) ** weight * (head + _DOUBT_OF_HEAD)) ** (1 / (weight + 1))
    has_twin = flip_indices != torch.arange(len(flip_indices), device=both.device)
    return both * (both / (both + both[:, flip_indices])).where(has_twin[:, None, None], 1)


class _Seen:
    """The features of some pools' crops, and the grid on which a head's heatmaps lie."""

    def __init__(self, network: Features, pool: Pool, *others: Pool) -> None:
        model = pool.model
        device = model.data_preprocessor.device
        parts = zip(*(each.map(partial(network, model)) for each in (pool, *others)))
        self.features, matrices = (torch.cat(each).to(device) for each in parts)
        self._weight = 1 if pool.labelled else 2  # a head that saw true labels counts for more
        self.flip_indices = torch.tensor(pool.dataset.metainfo["flip_indices"], device=device)
        self.precision = model.precision
        self.size = 2 * self.features.shape[4], 2 * self.features.shape[3]
        step = 2 / network.patch
        self._to_grid = (
            matrices.new_tensor([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2], [0, 0, 1]])
            @ matrices
        )
        self._decoder = HeatmapAdapter(
            MSRAHeatmap(self.size, self.size, _VOTE_SIGMA, unbiased=True)
        )

    def cells(self, rows: Tensor | slice, xy: Tensor) -> Tensor:
        """Where (B, P, 2) points of the original images lie on the grids of some `rows`."""
        return affine.transform(self._to_grid[rows], xy.to(self._to_grid))

    def judge(self, head: FeatureHead, rows: Tensor, votes: Tensor, parts: Tensor) -> list[Tensor]:
        """The keypoints on which `head` and (B, V, K, 3) weighted `votes` agree best.

        After their three fields come the (B, P, C) mean features at each of (P, 2) keypoint pairs.
        """
        density = sum(
            gaussians.render(self.cells(rows, vote[..., :2]), self.size, _VOTE_SIGMA)
            * vote[..., 2, None, None]
            for vote in votes.to(self._to_grid).unbind(1)
        )
        opinion = head.heatmaps(self.features[rows])
        heatmaps = combined(torch.as_tensor(density), opinion, self.flip_indices, self._weight)
        found = self._decoder.decode(heatmaps)
        blobs = gaussians.render((found.xy - 0.5) / 2, (self.size[0] // 2, self.size[1] // 2), 1.0)
        mass = F.normalize(blobs.flatten(2), p=1, dim=2)[:, parts].mean(dim=2)
        sides = enumerate(self.features[rows].float().unbind(1))
        features = torch.stack([each.flip(-1) if side else each for side, each in sides]).mean(0)
        xy = affine.transform(affine.invert(self._to_grid[rows]), found.xy)
        return [*found._replace(xy=xy), mass @ features.flatten(2).mT]


@REFINERS.register_module()
class SecondOpinion(Refiner):
    """Fits small heads on frozen DINOv2 features to the surest labels, and lets them vote too.

    A head judges only scenes that it was not fitted to, since it would repeat their mistakes.
    All of them are also fitted to any true labels that the user gave.
    Without the weights, or with under 128 crops, the labels stay as they are, with a note.

    Args:
        backbone: One of timm's vision transformers.
        weights: Its `model.safetensors`, or the folder of that. Default: from Hugging Face.
        patches: About how many patches a crop is cut into.
        folds: How many heads share the scenes.
        steps: The most that each is fitted for. Fewer crops get fewer.
        share: Of each keypoint's labels, the surest so many are fitted to.
        floor: As that of `ConsensusLoss`, for the combined scores.
        facing: Whether to swap left and right where the model took a back for a front.
    """

    def __init__(
        self,
        backbone: str = "vit_small_patch14_dinov2.lvd142m",
        weights: str | None = None,
        patches: int = 256,
        folds: int = 2,
        steps: int = 500,
        share: float = 0.35,
        floor: float = 0.1,
        facing: bool = True,
    ) -> None:
        if folds < 2 or steps < 1 or not 0 < share <= 1:
            raise InputError(
                "SecondOpinion needs 2 `folds` or more, `steps`, and a `share` up to 1."
            )
        self.weights = Path(weights).expanduser() if weights else None
        if self.weights and self.weights.is_dir():
            self.weights /= "model.safetensors"
        if self.weights and not (self.weights.is_file() and self.weights.suffix == ".safetensors"):
            raise InputError(
                f"{self.weights} is no .safetensors file. Name that of timm's {backbone}."
            )
        self.backbone, self.patches = backbone, patches
        self.folds, self.steps, self.share, self.floor = folds, steps, share, floor
        self.facing, self._per_crop, self._per_step = facing, 0.0, 0.0

    def __deepcopy__(self, memo: dict) -> SecondOpinion:
        return self  # it holds nothing that training changes

    @cached_property
    def _features(self) -> Features | str:
        """Or why there are none."""
        try:
            return Features(self.backbone, self.weights, self.patches)
        except ConnectionError as error:
            return f"{error}. Give the refiner SecondOpinion their folder, as `weights`"

    def _steps(self, crops: int) -> int:
        return min(self.steps, max(crops // 2, self.steps // 2))

    def rehearse(self, pool: Pool, one_pass: float) -> None:
        if len(pool) < _FEWEST_CROPS or isinstance(network := self._features, str):
            return
        [crops] = pool.evenly(4).batches()
        self._per_crop = budget.seconds_of(lambda: network(pool.model, crops), 2, 1) / 4 / one_pass
        features, valid = network(pool.model, crops)[0], crops.flip_indices >= 0
        head = FeatureHead(features, crops.flip_indices[0], pool.model.precision)
        given = features, torch.arange(4, device=valid.device), valid[..., None] * crops.scale[:2]
        self._per_step = budget.seconds_of(lambda: head.fit(*given, valid, 3), 2, 1) / 3 / one_pass

    def cost(self, crops: int) -> float:
        fitting = self.folds * self._steps(crops) * self._per_step
        return crops * self._per_crop + fitting if crops >= _FEWEST_CROPS else 0

    def __call__(self, labels: Labels, pool: Pool) -> Labels:
        few = f"it needs {_FEWEST_CROPS} crops, and the time to label them"
        features = few if len(pool) < _FEWEST_CROPS else self._features
        if isinstance(features, str):
            print_log(
                note := f"There was no second opinion: {features}.", "current", logging.WARNING
            )
            return replace(labels, notes=(*labels.notes, note))
        clips = np.arange(len(pool)) if pool.rows is None else pool.rows["clip"]
        numbers = torch.from_numpy(scenes(clips))
        twins, folds = torch.tensor(pool.dataset.metainfo["flip_indices"]), numbers % self.folds
        pairs = body_parts(labels.keypoints.score, twins)
        xy, score, _, at_keypoints = self._judged(features, labels, pool, folds, pairs)
        # The second opinion may find what the model missed, but not what the footage never shows.
        is_shown = labels.keypoints.valid.float().mean(dim=0) > _SELDOM
        found = Keypoints(xy, score, above_floor(score, self.floor) & is_shown)
        if self.facing:
            runs = runs_of(pool.rows, len(pool))
            turned = swapped(found, labels.all_votes, at_keypoints, twins, numbers, runs)
            for each in found:
                each[turned] = each[turned][:, twins]
            print_log(
                f"Left and right are swapped in {turned.sum()} of {len(pool)} labels.", "current"
            )
        shared = [found]
        broadcast_object_list(shared)  # each rank has fitted heads of its own
        return labels.changed(**shared[0]._asdict())

    def _judged(
        self, network: Features, labels: Labels, pool: Pool, folds: Tensor, pairs: Tensor
    ) -> list[Tensor]:
        """What `judge` gives for every crop, each by the head of its fold."""
        parts, votes, results = math.ceil(len(pool) / _MOST_AT_ONCE), labels.all_votes, []
        heads: list[FeatureHead] = []
        for part in range(parts):  # each is an even sample, and the first serves for fitting
            places = torch.arange(part, len(pool), parts)
            some = pool.take(places.numpy())
            if heads:
                seen = _Seen(network, some)
            else:
                own = Keypoints(*(each[places] for each in labels.keypoints))
                seen, heads = self._fit(network, some, own, folds[places])
            for fold, head in enumerate(heads):
                for rows in filter(len, (folds[places] == fold).nonzero()[:, 0].split(_BATCH)):
                    judged = seen.judge(head, rows, votes[places[rows]], pairs)
                    results.append([places[rows], *(each.cpu() for each in judged)])
        order, *columns = map(torch.cat, zip(*results))
        return [column[order.argsort()] for column in columns]

    def _fit(
        self, network: Features, pool: Pool, labels: Keypoints, folds: Tensor
    ) -> tuple[_Seen, list[FeatureHead]]:
        """The features of `pool`, and a head for each fold."""
        xy = labels.xy
        sure = labels.valid & (labels.score >= labels.score.quantile(1 - self.share, dim=0))
        rows = [(folds != fold).nonzero()[:, 0] for fold in range(self.folds)]
        if pool.labelled:
            others, truth = pool.with_labels(_MOST_LABELLED)
            seen = _Seen(network, pool, others)
            xy, sure = torch.cat([xy, truth.xy]), torch.cat([sure, truth.valid])
            wanted = len(rows[0]) * _LABELLED_SHARE / (1 - _LABELLED_SHARE)
            true = torch.arange(len(pool), len(xy)).repeat(math.ceil(wanted / len(others)))
            rows = [torch.cat([own, true]) for own in rows]
        else:
            seen = _Seen(network, pool)
        device, steps = seen.features.device, self._steps(len(pool))
        given = seen.cells(slice(None), xy), sure.to(device)
        return seen, [
            FeatureHead(seen.features, seen.flip_indices, seen.precision).fit(
                seen.features, own.to(device), *given, steps
            )
            for own in rows
        ]
