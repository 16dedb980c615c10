"""Rounds: at the start of each, the teacher labels the whole pool of crops."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from mmengine.logging import print_log
from torch import Tensor

from mmpose_sfda.adaptation import corrections
from mmpose_sfda.adaptation.labelling import Labelling
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.geometry.views import Keypoints


@dataclass
class Selection:
    """What one round learns from."""

    round: int
    selected: Tensor  # the indices of the crops
    labels: Tensor  # (crops in the data set, K, 4) x, y, score and validity
    turned: float = 0.0  # as in `Labels`
    notes: Sequence[str] = ()  # likewise
    difficulty: Tensor | None = None  # of each crop, if it chose the selected ones

    @classmethod
    def of(cls, pool: Pool, found: Keypoints, number: int) -> Self:
        """All the crops of `pool`."""
        packed = torch.cat([found.xy, found.score[..., None], found.valid[..., None]], dim=-1)
        return cls(number, torch.from_numpy(pool.indices), pool.scattered(packed))

    def keypoints(self, indices: Tensor) -> Keypoints:
        """The labels of some crops."""
        labels = self.labels[indices]
        return Keypoints(labels[..., :2], labels[..., 2], labels[..., 3] > 0)


@dataclass
class Progress:
    """The current round's selection, and a few figures of every round so far."""

    selection: Selection | None = None
    rounds: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, selection: dict[str, Any] | None = None, rounds: Any = ()) -> Self:
        """From its `state_dict`, which a resume may have moved to a GPU."""
        fields: dict[str, Any] = {
            k: v.cpu() if torch.is_tensor(v) else v for k, v in (selection or {}).items()
        }
        return cls(Selection(**fields) if fields else None, list(rounds))

    def state_dict(self) -> dict[str, Any]:
        """For a checkpoint."""
        return dict(selection=self.selection and vars(self.selection), rounds=self.rounds)


class Rounds:
    """`count` equally long rounds, whose labelled crops reach the losses as `step.<stream>`."""

    count = 1
    stream = "target"
    labelling: Labelling | None = None  # its pipeline, if it has one

    def cost(self, crops: int) -> float:
        """Its work over all the rounds, counted in passes of one crop through the network."""
        raise NotImplementedError

    def as_labelled(self, pool: Pool) -> Pool:
        """`pool` as its pipeline would see it."""
        return pool

    def select(self, pool: Pool, number: int) -> Selection:
        """The selection of round `number`, from 0."""
        raise NotImplementedError

    def renew(self, pool: Pool, number: int, last: Selection) -> Selection:
        """That of a later round, given the `last` one."""
        return self.select(pool, number)


class PipelineRound(Rounds):
    """Labels every crop through a pipeline, once."""

    labelling: Labelling

    def __init__(self, labelling: Labelling) -> None:
        self.labelling = labelling

    def cost(self, crops: int) -> float:
        return self.labelling.cost(crops)

    def select(self, pool: Pool, number: int) -> Selection:
        labels = self.labelling(pool)
        selection = Selection.of(pool, labels.keypoints, number)
        return replace(selection, turned=labels.turned, notes=labels.notes)


class MendingRounds(PipelineRound):
    """The whole pipeline runs in the first round. In the others, the teacher mends its labels.

    Args:
        corrects: Whether each round labels the pool that `corrections.corrected` gives.
    """

    def __init__(self, labelling: Labelling, count: int, corrects: bool = False) -> None:
        super().__init__(labelling)
        self.count, self.corrects = count, corrects

    def cost(self, crops: int) -> float:
        voting = (self.count - 1) * self.labelling.labeller.cost(crops)
        return super().cost(crops) + voting + self.corrects * self.count * corrections.cost(crops)

    def select(self, pool: Pool, number: int) -> Selection:
        return super().select(self._announced(pool), number)

    def renew(self, pool: Pool, number: int, last: Selection) -> Selection:
        earlier = last.keypoints(torch.from_numpy(pool.indices))
        mended = self.labelling.mended(self._announced(pool), earlier)
        return replace(Selection.of(pool, mended, number), turned=last.turned, notes=last.notes)

    def as_labelled(self, pool: Pool) -> Pool:
        return self._corrected(pool)[0]

    def _corrected(self, pool: Pool) -> tuple[Pool, list[str]]:
        return corrections.corrected(pool) if self.corrects else (pool, [])

    def _announced(self, pool: Pool) -> Pool:
        pool, sentences = self._corrected(pool)
        for sentence in sentences:
            print_log(sentence, "current")
        return pool
