"""Pseudo labels come from a pipeline: a labeller proposes them, and refiners improve them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from mmengine.registry import Registry
from torch import Tensor

from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.geometry.consensus import fuse
from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.io.sampling import evenly

LABELLERS = Registry("labeller", scope="mmpose_sfda")
REFINERS = Registry("refiner", scope="mmpose_sfda")
_EARLIER_WEIGHT = 0.5  # of a label of the last round, as a share of all the new votes


@dataclass(frozen=True)
class Labels:
    """The pseudo labels of a pool's N crops."""

    keypoints: Keypoints  # (N, K), in the original images and on the CPU; the valid ones are learnt
    turned: float = 0.0  # the share of bodies that lie over 45° from the usual angle
    votes: Tensor | None = None  # (N, V, K, 3) the x, y and weight of what the keypoints rest on
    notes: tuple[str, ...] = ()  # for the user: what a part could not do

    @property
    def all_votes(self) -> Tensor:
        """The `votes`; or, where there are none, each keypoint as its own."""
        xy, score, _ = self.keypoints
        return (
            torch.cat([xy, score[..., None]], dim=2)[:, None] if self.votes is None else self.votes
        )

    def changed(self, **fields: Tensor) -> Labels:
        """A copy with another `xy`, `score` or `valid`."""
        votes = None if "xy" in fields else self.votes
        return replace(self, keypoints=self.keypoints._replace(**fields), votes=votes)


class _Part:
    def rehearse(self, pool: Pool, one_pass: float) -> None:
        """Before a run is planned by time: learn on a few crops whatever `cost` must know.

        `one_pass` is the seconds that one crop takes through the network.
        """


class Labeller(_Part):
    """Proposes keypoints and scores. Register a subclass in `LABELLERS`."""

    mirror = True  # false if it was told that left and right look different

    def cost(self, crops: int) -> float:
        """Its work for so many crops, counted in passes of one crop through the network."""
        return crops

    def __call__(self, pool: Pool) -> Labels:
        raise NotImplementedError


class Refiner(_Part):
    """Improves labels. Register a subclass in `REFINERS`."""

    def cost(self, crops: int) -> float:
        """As a labeller's."""
        return 0

    def subset(self, pool: Pool, count: int) -> np.ndarray | None:
        """The places of about `count` crops that it can refine without the rest, if not any do."""
        return None

    def __call__(self, labels: Labels, pool: Pool) -> Labels:
        raise NotImplementedError


def above_floor(scores: Tensor, floor: float) -> Tensor:
    """Which (N, K) scores pass `floor` times the median score of the surest keypoint."""
    return scores > floor * scores.median(dim=0).values.max()


class Labelling:
    """A labeller, a `floor` under which its labels are not learnt, and a list of refiners."""

    def __init__(
        self, labeller: dict[str, Any], floor: float = 0.0, refiners: Sequence[dict[str, Any]] = ()
    ) -> None:
        self.labeller: Labeller = LABELLERS.build(dict(labeller))
        self.refiners: list[Refiner] = [REFINERS.build(dict(each)) for each in refiners]
        self.floor = floor

    def rehearse(self, pool: Pool, one_pass: float) -> None:
        """Let each part do so."""
        for part in (self.labeller, *self.refiners):
            part.rehearse(pool, one_pass)

    def cost(self, crops: int) -> float:
        """That of all its parts."""
        return self.labeller.cost(crops) + sum(each.cost(crops) for each in self.refiners)

    def subset(self, pool: Pool, count: int) -> Pool:
        """About `count` crops that can be labelled without the rest. The first refiner decides."""
        wishes = (each.subset(pool, count) for each in self.refiners)
        spread = evenly(np.arange(len(pool)), count)
        return pool.take(next((each for each in wishes if each is not None), spread))

    def __call__(self, pool: Pool) -> Labels:
        labels = self.labeller(pool)
        _, score, valid = labels.keypoints
        labels = labels.changed(valid=valid & above_floor(score, self.floor))
        for refine in self.refiners:
            labels = refine(labels, pool)
        return labels

    def mended(self, pool: Pool, earlier: Keypoints) -> Keypoints:
        """The labeller votes again, and each of the `earlier` labels is one more, heavy vote.

        So what the refiners found stands unless the model is now surer of something else. A
        keypoint that was not learnt stays so, since training raises the confidence in all of them.
        """
        fresh = self.labeller(pool)
        scale = fresh.keypoints.score.mean() / earlier.score.mean().clamp(min=1e-12)
        kept = Labels(earlier._replace(score=_EARLIER_WEIGHT * scale * earlier.score))
        votes = torch.cat([fresh.all_votes, kept.all_votes], dim=1).transpose(0, 1)
        [tolerance] = pool.map(lambda crops: [pool.model.tolerance(crops)])
        return fuse(votes[..., :2], votes[..., 2], tolerance)._replace(valid=earlier.valid)
