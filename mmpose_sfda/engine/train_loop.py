"""The one training loop: Algorithm 1 of MAPS, and plain training when nothing is selected."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import is_main_process
from mmengine.runner import IterBasedTrainLoop, Runner
from mmpose.registry import LOOPS
from torch import nn

from mmpose_sfda.adaptation.guard import GuardHook
from mmpose_sfda.adaptation.rounds import Rounds, Selection, rounds_for
from mmpose_sfda.adaptation.statistics_hook import StatisticsHook
from mmpose_sfda.adaptation.teacher_student import TeacherStudent
from mmpose_sfda.engine import preflight
from mmpose_sfda.engine.allocator import reusing_freed_memory
from mmpose_sfda.engine.budget import plan
from mmpose_sfda.engine.run_config import resolved_loader, write_run_config
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.weights import last_checkpoint
from mmpose_sfda.papers.voxelpose_da.domain_pairs import DomainPairDataset

_STEP, _ROUND = range(2)


@LOOPS.register_module()
class SeededTrainLoop(IterBasedTrainLoop):
    """Trains by steps whose batch and randomness depend only on (seed, step, rank).

    The loader restarts at the right place after a resume, and at each selection round, so no
    batch is replayed and none is left over from the round before.

    Args:
        max_iters: The number of steps. If None, `epochs` passes over the data set.
        minutes: If given, it overrides both: as many steps as fit in this time, labelling
            included, as measured before the run. Where labelling would take too much of it,
            fewer samples are used.
        max_samples: The most samples to use, spread evenly over the data set.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: Any,
        max_iters: int | None,
        epochs: float = 1,
        minutes: float | None = None,
        max_samples: int | None = None,
        **options: Any,
    ) -> None:
        preflight.check_work_dir(runner)
        if runner._resume and not runner._load_from:
            # mmengine would follow a copied folder's pointer back to the original.
            last = last_checkpoint(Path(runner.work_dir))
            runner._load_from = last and str(last)
        self.model = getattr(runner.model, "module", runner.model)
        with preflight.all_that_is_missing(runner, self.model):
            loader = runner.build_dataloader(
                resolved_loader(runner.cfg, "train", dataloader), seed=runner.seed
            )
        preflight.check_sampler(loader)
        if hasattr(self.model, "check_dataset"):
            self.model.check_dataset(loader.dataset)
        if isinstance(self.model, TeacherStudent):
            preflight.check_teacher_student(runner, self.model, loader)
        else:
            preflight.check_no_teacher_hooks(runner)
        if max_iters is None:
            max_iters = math.ceil(
                epochs * len(loader.dataset) / (loader.batch_size * runner.world_size)
            )
        self.rounds = rounds_for(self.model, loader)
        self.guard = next((h for h in runner.hooks if isinstance(h, GuardHook) and h.checks), None)
        self.samples = min(len(loader.dataset), max_samples or len(loader.dataset))
        if minutes is not None:
            statistics = [hook for hook in runner.hooks if isinstance(hook, StatisticsHook)]
            costs = [part.cost for part in (self.rounds, self.guard, *statistics) if part]
            max_iters, self.samples = plan(
                minutes, runner, loader, self.samples, lambda n: sum(cost(n) for cost in costs)
            )
        subset = self.rounds.subset if self.rounds else evenly
        used = subset(loader.sampler.pool, self.samples)
        self.held_out = subset(used, self.guard.held_out(len(used)) if self.guard else 0)
        loader.sampler.pool = np.setdiff1d(used, self.held_out)
        super().__init__(runner, loader, max_iters, **options)
        del self.dataloader_iterator  # it starts at step 0, before any selection

    @reusing_freed_memory()
    def run(self) -> nn.Module:
        runner = self.runner
        adapts = isinstance(self.model, TeacherStudent)
        if adapts or isinstance(self.dataloader.dataset, DomainPairDataset):
            preflight.check_labels_choose_nothing(runner)
        if adapts and not self.model.has_weights:
            self.model.load_source(self.dataloader.dataset.metainfo)
        if self.iter == 0:  # Runners made within one second share their hub
            for key in ("selection", "rounds", "statistics", "guard"):
                runner.message_hub.pop_info(key)
            if self.guard:
                self.guard.remember_source(self.model.teacher)
        if is_main_process() and "model" in runner.cfg:
            settled = {"randomness.seed": runner.seed, "train_cfg.max_iters": self.max_iters}
            if self.samples < len(self.dataloader.dataset):
                settled["train_cfg.max_samples"] = self.samples
            write_run_config(runner.cfg, Path(runner.work_dir), settled)
        runner.call_hook("before_train")
        runner.call_hook("before_train_epoch")
        for batch in self._batches():
            runner.model.train()
            self._seed(_STEP)
            self.run_iter(batch)
            loss = runner.message_hub.get_scalar("train/loss").current()
            diverged = adapts and runner.message_hub.get_info("diverged")
            if (diverged or not math.isfinite(loss)) and not self.guard:
                raise InputError(
                    f"The loss is not finite at step {self.iter}. "
                    "Lower `optim_wrapper.optimizer.lr`."
                )
            self._decide_current_val_interval()
            due = self.iter % self.val_interval == 0 or self.iter == self.max_iters
            if runner.val_loop is not None and due and self.iter >= self.val_begin:
                runner.val_loop.run()
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def end_after_this_step(self) -> None:
        """Make the step under way the last, so that its checkpoint is saved as the final one."""
        self._max_iters = self.iter + 1
        self.runner.message_hub.update_info("max_iters", self._max_iters)
        sampler = self.dataloader.sampler  # if nothing is labelled yet, little need be
        sampler.pool = sampler.pool[: self.dataloader.batch_size]

    def _seed(self, purpose: int) -> None:
        key = [self.runner.seed, self.iter, self.runner.rank, purpose]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))

    def _batches(self) -> Iterator[dict[str, Any]]:
        rounds, current = self.rounds, None
        while self.iter < self.max_iters and not self.stop_training:
            this_round = self.iter * rounds.count // self.max_iters if rounds else 0
            if this_round != current:
                current = this_round
                if rounds:
                    selection = self._selection(rounds, this_round)
                    rounds.begin(selection)
                self.dataloader.sampler.seek(self.iter * self.dataloader.batch_size)
                batches = iter(self.dataloader)
            batch = next(batches)
            if rounds:
                rounds.attach(batch, selection)
            yield batch

    def _selection(self, rounds: Rounds, number: int) -> Selection:
        """The selection of a round. It lives in the message hub, which checkpoints hold."""
        hub, pool = self.runner.message_hub, self.dataloader.sampler.pool
        selection = hub.get_info("selection")
        size = len(self.dataloader.dataset)
        if selection and selection["round"] == number and len(selection["labels"]) == size:
            return {k: v.cpu() if torch.is_tensor(v) else v for k, v in selection.items()}
        self._seed(_ROUND)
        selection = dict(rounds.select(number), round=number)
        hub.update_info("selection", selection)
        taught = selection["labels"][selection["selected"], :, 3].mean(dim=0)
        record = dict(
            step=self.iter,
            pool=len(pool),
            selected=len(selection["selected"]),
            taught=taught.tolist(),
        )
        hub.update_info("rounds", [*hub.get_info("rounds", []), record])
        self.runner.logger.info(
            f"Round {number + 1} of {rounds.count}: {record['selected']} samples of {len(pool)}, "
            f"and {taught.mean():.0%} of their keypoints"
        )
        return selection
