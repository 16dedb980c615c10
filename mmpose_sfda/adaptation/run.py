"""The state of one run of adaptation, which its hooks share."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation import stock
from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.datasets.crops import Crops
from mmpose_sfda.adaptation.labelling import Labelling
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.rounds import Progress, Rounds, Selection
from mmpose_sfda.adaptation.teacher_student import TeacherStudent
from mmpose_sfda.engine import budget
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.engine.hooks import StatefulHook
from mmpose_sfda.engine.preflight import check_labels_choose_nothing
from mmpose_sfda.engine.samplers import StepSampler
from mmpose_sfda.engine.seeds import LABELLING, seed_at, seeded
from mmpose_sfda.engine.train_loop import SeededTrainLoop
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints

_LABELLING_BATCH = 16  # the least, however small the student's is


class AdaptationHook(StatefulHook):
    """A hook of a `TeacherStudent`. `MeanTeacherHook` gives each of them the `run`."""

    run: Adaptation
    is_guard = False  # whether it ends a diverged run on a sound model

    def cost(self, pool: int) -> float:
        """Its work for a pool of so many crops, in passes of one crop through the network."""
        return 0

    def held_out(self, pool: int) -> int:
        """How many crops of such a pool it needs that are never trained on."""
        return 0

    def prepare(self, runner: Runner) -> None:
        """Called before the first step, in the hooks' order, once the weights are loaded."""

    def before_train_epoch(self, runner: Runner) -> None:
        if not hasattr(self, "run"):
            raise InputError(
                f"{type(self).__name__} needs a TeacherStudent with a MeanTeacherHook. Remove it."
            )
        self.run.prepare()


class Adaptation(budget.Workload):
    """The crops of a run, its rounds of labelling, and what has happened to its model.

    Args:
        set_modes: Applies the run's BatchNorm policy to a model in train mode.
        rehearse_update: Does the work of moving a model's teacher, so that it can be timed.
    """

    model: TeacherStudent
    source: nn.Module  # the teacher before any hook changed it; only while hooks `prepare`

    def __init__(
        self,
        runner: Runner,
        loader: DataLoader,
        set_modes: Callable[[Any], None],
        rehearse_update: Callable[[Any], None],
    ) -> None:
        super().__init__(runner, loader)
        if not isinstance(self.model, TeacherStudent):
            raise InputError("MeanTeacherHook needs a TeacherStudent. Remove the hook.")
        if sum(hasattr(hook, "workload") for hook in runner.hooks) > 1:
            raise InputError("The teacher needs exactly one MeanTeacherHook. Remove the others.")
        self.hooks = [hook for hook in runner.hooks if isinstance(hook, AdaptationHook)]
        self.is_guarded = any(hook.is_guard for hook in self.hooks)
        self.is_stock = not isinstance(loader.dataset, Crops)  # MMPose's pipeline makes the batches
        given: Any = loader.dataset
        self.crops = crops = stock.plain_crops(given) if self.is_stock else given
        self.model.check_crops(crops.input_size, crops.metainfo["num_keypoints"], crops.origin)
        if not (losses := self.model.losses.values()):
            raise InputError("Every loss in `model.losses` is off. Switch one on, or only test.")
        for loss in losses:
            loss.check(loader)
        self.rounds, *others = [*filter(None, (loss.rounds(loader) for loss in losses)), None]
        if len(others) > 1:
            raise InputError(
                "A run labels its crops in one way. Keep one SelfPacedLoss or ConsensusLoss."
            )
        self.labelling = (self.rounds and self.rounds.labelling) or Labelling(dict(type="Voting"))
        self.labelled: Any = next((loss.labelled for loss in losses if loss.labelled), None)
        self.trained, self.held_out = np.arange(len(crops)), np.arange(0)
        self.diverged = self.has_changed_weights = self._is_prepared = False
        self._set_modes, self._rehearse_update = set_modes, rehearse_update
        self._stream: Iterator[dict[str, Any]] | None = None
        self.model.has_hook = True
        for hook in self.hooks:
            hook.run = self

    def pool(self, indices: np.ndarray | None = None) -> Pool:
        """Some crops, by default those that are trained on, with the teacher as it is now."""
        loading = self._loading(max(self.loader.batch_size or 1, _LABELLING_BATCH))
        indices = self.trained if indices is None else indices
        network = folded(self.model.teacher)
        return Pool(self.model, network, self.crops, indices, loading, self.labelled)

    def rehearse(
        self, model: TeacherStudent, limit: float
    ) -> tuple[Callable[[], dict[str, Any]], Callable[[int], float]]:
        model.load_source(self.crops.metainfo)
        size = self.loader.batch_size or 1
        first = self.pool(np.arange(size) % len(self.crops))
        crops = first.batches(size)[0]
        batch = dict(view=crops, keypoints=model.label(crops, RandomView()))
        one_pass = budget.seconds_of(lambda: model.label(crops, model.view), 3, limit)
        one_pass /= size * self.runner.world_size
        pool = replace(self.pool(), model=model, network=folded(model.teacher))
        self.labelling.rehearse(self.rounds.as_labelled(pool) if self.rounds else pool, one_pass)
        self._set_modes(model)
        parts = [*self.hooks, *filter(None, [self.rounds])]

        def between_steps() -> dict[str, Any]:
            self._rehearse_update(model)
            if not self.loader.num_workers:  # or loading would overlap with the step
                first.batches(size)
            return dict(target=batch, easy=batch)

        return between_steps, lambda count: one_pass * sum(part.cost(count) for part in parts)

    def use_samples(self, count: int) -> None:
        used = self.labelling.subset(self.pool(), count)
        apart = max(hook.held_out(len(used)) for hook in self.hooks)
        self.held_out = self.labelling.subset(used, apart).indices
        self._train_on(np.setdiff1d(used.indices, self.held_out))

    def begin(self, progress: Progress) -> None:
        """Refuse what cannot work, and load the source model. A resume has some `progress`."""
        runner, self.progress = self.runner, progress
        is_seeded = isinstance(runner.train_loop, SeededTrainLoop)
        if self.is_guarded and (self.is_stock or not is_seeded):
            raise InputError(
                "GuardHook holds crops out and may end a run early, which MMPose's loops and "
                "loaders cannot. Remove it, or base the config on one of configs/_base_/recipes/."
            )
        if not is_seeded:
            stock.keep_labels_from_hooks(runner)
        check_labels_choose_nothing(runner)
        if self.is_stock:
            stock.keep_labels_from_pipeline(runner)
        if not self.model.has_weights:
            self.model.load_source(self.crops.metainfo)

    def prepare(self) -> None:
        """Let each hook `prepare`, the first time that this is called."""
        if self._is_prepared:
            return
        self._is_prepared = True
        self.source = copy.deepcopy(self.model.teacher)
        for hook in self.hooks:
            hook.prepare(self.runner)
        del self.source

    def end_after_this_step(self) -> None:
        """Stop the run. If nothing is labelled yet, little need be."""
        self.runner.train_loop.end_after_this_step()
        self._train_on(self.trained[: self.loader.batch_size])

    def reference(self, pool: Pool) -> Keypoints:
        """The best labels that the run can give to a pool of held-out crops."""
        if self.rounds and self.labelling.refiners:  # a refiner may rest on all the crops
            return self._selection(self.rounds).keypoints(torch.from_numpy(pool.indices))
        with seeded(0):
            return self.labelling(pool).keypoints

    def add_labels(self, batch: dict[str, Any]) -> None:
        """Give a step's batch its labelled crops."""
        if not (rounds := self.rounds):
            return
        selection = self._selection(rounds)
        if self.is_stock or rounds.stream != "target":
            self._stream = self._stream or self._stream_of(selection)
            drawn = batch[rounds.stream] = next(self._stream)
            batch = drawn
        batch.update(keypoints=selection.keypoints(batch["index"]), turned=selection.turned)

    def _selection(self, rounds: Rounds) -> Selection:
        """That of the current round. The crops are labelled if the round begins here."""
        runner, last = self.runner, self.progress.selection
        number = runner.iter * rounds.count // runner.max_iters
        last = last if last and len(last.labels) == len(self.crops) else None
        if last and last.round == number:
            return last
        both = np.union1d(self.trained, self.held_out) if self.labelling.refiners else None
        with seeded(seed_at(runner, LABELLING)):
            if last:
                selection = rounds.renew(self.pool(), number, last)
            else:
                selection = rounds.select(self.pool(both), number)
        selection.selected = selection.selected[np.isin(selection.selected, self.trained)]
        self.progress.selection, self._stream = selection, None
        self.progress.rounds.append(self._report(selection, rounds.count))
        return selection

    def _loading(self, batch_size: int | None) -> dict[str, Any]:
        names = ("num_workers", "worker_init_fn", "pin_memory")
        return {name: getattr(self.loader, name) for name in names} | dict(batch_size=batch_size)

    def _train_on(self, indices: np.ndarray) -> None:
        self.trained = indices
        if not self.is_stock:
            self.sampler.pool = indices

    def _stream_of(self, selection: Selection) -> Iterator[dict[str, Any]]:
        """Batches of the selected crops, from this step on."""
        sampler = StepSampler(self.crops, self.runner.seed, stream=1)
        sampler.pool = selection.selected.numpy()
        sampler.seek(self.runner.iter * (self.loader.batch_size or 1))
        with seeded(0):  # starting a loader draws a number
            loading = self._loading(self.loader.batch_size)
            return iter(DataLoader(self.crops, sampler=sampler, **loading))

    def _report(self, selection: Selection, rounds: int) -> dict[str, Any]:
        learnt = selection.labels[selection.selected, :, 3].mean(dim=0)
        pool, selected = len(self.trained), len(selection.selected)
        self.runner.logger.info(
            f"Round {selection.round + 1} of {rounds}: {selected} samples of {pool}, and "
            f"{learnt.mean():.0%} of their keypoints"
        )
        return dict(step=self.runner.iter, pool=pool, selected=selected, taught=learnt.tolist())
