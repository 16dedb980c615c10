"""Rounds: at the start of each, the teacher labels the whole pool of crops."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import all_reduce, broadcast, get_dist_info
from torch import Tensor
from torch.utils.data import DataLoader
from tqdm import tqdm

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.losses.consensus import ConsensusLoss
from mmpose_sfda.adaptation.probe import Probe
from mmpose_sfda.adaptation.teacher_student import TeacherStudent
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.engine.samplers import easiest
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.io.sampling import evenly, whole_groups
from mmpose_sfda.multiview.reprojection import reprojected

# `labels`: (N, K, 4) x, y, score and validity for every crop; `selected`: the crops to learn from.
Selection = dict[str, Any]
_TURN_SAMPLES = 64
# Of at least so many of a rig's poses, this share must join a body. Fewer would do so by chance.
_TELLING, _FEWEST_JOINED = 32, 0.2


def _packed(found: Keypoints) -> Tensor:
    return torch.cat([found.xy, found.score[..., None], found.valid[..., None]], dim=-1)


def _unpacked(labels: Tensor) -> Keypoints:
    return Keypoints(labels[..., :2], labels[..., 2], labels[..., 3] > 0)


class Rounds(ABC):
    """`count` equally long rounds over the pool of `loader`'s sampler."""

    count: int

    def __init__(self, model: TeacherStudent, loader: DataLoader) -> None:
        self.model, self.loader = model, loader
        self.dataset: Any = loader.dataset
        self.sampler: Any = loader.sampler

    @abstractmethod
    def cost(self, pool: int) -> int:
        """At most how many crops go through the network, over all the rounds."""

    @abstractmethod
    def select(self, number: int) -> Selection:
        """The selection of round `number`, from 0."""

    def subset(self, pool: np.ndarray, count: int) -> np.ndarray:
        """About `count` crops of `pool`, which can be labelled without the others."""
        return evenly(pool, count)

    def corrected(self, indices: np.ndarray, votes: Keypoints) -> Keypoints:
        """The `votes` for the crops `indices`, in the light of each other."""
        return votes

    def begin(self, selection: Selection) -> None:  # noqa: B027
        """Tell the sampler."""

    @abstractmethod
    def attach(self, batch: dict[str, Any], selection: Selection) -> None:
        """Give the batch its pseudo labels."""

    def _each(
        self, score: Callable[[View], list[Tensor]], *shapes: tuple[int, ...]
    ) -> list[Tensor]:
        """What `score` gives for each crop of the pool. Each rank does a part, and gets all."""
        rank, world_size = get_dist_info()
        part = DataLoader(
            self.dataset,
            self.loader.batch_size,
            sampler=self.sampler.pool[rank::world_size].tolist(),
            num_workers=self.loader.num_workers,
            worker_init_fn=self.loader.worker_init_fn,
            pin_memory=self.loader.pin_memory,
        )
        device = self.model.data_preprocessor.device
        results = [torch.zeros(len(self.dataset), *shape, device=device) for shape in shapes]
        self.model.eval()
        shown = tqdm(part, desc="Labelling", unit="batch", leave=False, disable=rank > 0 or None)
        for batch in map(self.model.data_preprocessor, shown):
            for result, values in zip(results, score(batch["view"])):
                result[batch["index"]] = values
        for result in results:
            all_reduce(result)
        return [result.cpu() for result in results]


class SelfPacedRounds(Rounds):
    """Step 3 of MAPS's Algorithm 1: label every sample, and keep the easy ones."""

    def __init__(self, model: TeacherStudent, loader: DataLoader) -> None:
        super().__init__(model, loader)
        self.count = len(self.sampler.shares)

    def cost(self, pool: int) -> int:
        return 2 * pool * self.count

    def select(self, number: int) -> Selection:
        """Eq. 11."""
        teacher = folded(self.model.teacher)

        def score(crops: View) -> list[Tensor]:
            found = self.model.look(teacher, crops, RandomView())
            return [_packed(found), self.model.difficulty(crops, found, teacher)]

        labels, difficulty = self._each(score, (self.dataset.metainfo["num_keypoints"], 4), ())
        pool = torch.from_numpy(self.sampler.pool)
        selected = pool[easiest(difficulty[pool], self.sampler.shares[number])]
        return dict(selected=selected, difficulty=difficulty, labels=labels)

    def begin(self, selection: Selection) -> None:
        self.sampler.selected = selection["selected"]

    def attach(self, batch: dict[str, Any], selection: Selection) -> None:
        batch["easy"]["keypoints"] = _unpacked(selection["labels"][batch["easy"]["index"]])


class ConsensusRounds(Rounds):
    """Labels every crop by the votes of many views, once: more rounds drift to the mean pose."""

    def __init__(self, model: TeacherStudent, loader: DataLoader, loss: ConsensusLoss) -> None:
        super().__init__(model, loader)
        self.loss, self.count = loss, 1

    def cost(self, pool: int) -> int:
        vote = self.loss.vote
        return pool * (vote.turns + vote.views) + min(pool, _TURN_SAMPLES) * vote.turns

    def select(self, number: int) -> Selection:
        model, vote, pool = self.model, self.loss.vote, self.sampler.pool
        network = folded(model.teacher)
        probe = Probe(model, self.dataset, evenly(pool, _TURN_SAMPLES))
        shares = vote.shares(model, network, probe.batches)
        broadcast(shares)
        [labels] = self._each(
            lambda crops: [_packed(vote(model, network, crops, shares))],
            (self.dataset.metainfo["num_keypoints"], 4),
        )
        labels[pool, :, 3] *= self.loss.taught(labels[pool, :, 2])
        labels[pool] = _packed(self.corrected(pool, _unpacked(labels[pool])))
        return dict(
            selected=torch.from_numpy(pool),
            labels=labels,
            turned=1 - float(shares.max() / shares.sum()),
        )

    def attach(self, batch: dict[str, Any], selection: Selection) -> None:
        target = batch.get("target", batch)
        labels = _unpacked(selection["labels"][target["index"]])
        target.update(keypoints=labels, turned=selection["turned"])


class RigRounds(ConsensusRounds):
    """The votes of a rig's cameras are triangulated, and the reprojection is each crop's label."""

    def __init__(self, model: TeacherStudent, loader: DataLoader, loss: ConsensusLoss) -> None:
        super().__init__(model, loader, loss)
        self.clips = RigClips.read(Path(loss.rig or ""))

    def subset(self, pool: np.ndarray, count: int) -> np.ndarray:
        return pool[whole_groups(self.clips.moments(self.dataset.rows[pool]), count)]

    def corrected(self, indices: np.ndarray, votes: Keypoints) -> Keypoints:
        rows = self.dataset.rows[indices]
        views, on_cpu = self.clips.views[rows["clip"]], Keypoints(*(part.cpu() for part in votes))
        found, joined = reprojected(self.clips.rig, views, self.clips.moments(rows), on_cpu)
        joined = joined[views >= 0].float()
        if len(joined) >= _TELLING and joined.mean() < _FEWEST_JOINED:
            raise InputError(
                f"Only {joined.mean():.0%} of the poses agree with another camera's. The "
                "calibration or an offset may be wrong, or the model too poor here. Run `rig "
                "check`, or adapt without --calibration."
            )
        sure = self.loss.taught(found.score, self.loss.rig_floor)
        return found._replace(valid=found.valid & (sure | torch.from_numpy(views < 0)[:, None]))


def rounds_for(model: Any, loader: DataLoader) -> Rounds | None:
    """The rounds that the losses of `model` need, if any."""
    if not isinstance(model, TeacherStudent):
        return None
    for loss in model.losses.values():
        if isinstance(loss, ConsensusLoss):
            return (RigRounds if loss.rig else ConsensusRounds)(model, loader, loss)
    return SelfPacedRounds(model, loader) if model.is_self_paced else None
