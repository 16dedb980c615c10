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

from mmpose_sfda.datasets import DomainPairDataset
from mmpose_sfda.engine import preflight
from mmpose_sfda.engine.allocator import reuse_freed_memory
from mmpose_sfda.engine.budget import steps_for
from mmpose_sfda.engine.run_config import resolved_loader, write_run_config
from mmpose_sfda.engine.selection import pseudo_labels, select
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.weights import last_checkpoint
from mmpose_sfda.models import TeacherStudent

_STEP, _ROUND = range(2)


@LOOPS.register_module()
class SeededTrainLoop(IterBasedTrainLoop):
    """Trains by steps whose batch and randomness depend only on (seed, step, rank).

    The loader restarts at the right place after a resume, and at each selection round, so no
    batch is replayed and none is left over from the round before.

    Args:
        max_iters: The number of steps. If None, `epochs` passes over the data set.
        minutes: If given, it overrides both: as many steps as fit in this time, selection
            rounds included, as measured before the run.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: Any,
        max_iters: int | None,
        epochs: float = 1,
        minutes: float | None = None,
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
        reuse_freed_memory()
        if max_iters is None:
            max_iters = math.ceil(
                epochs * len(loader.dataset) / (loader.batch_size * runner.world_size)
            )
        if minutes is not None:
            max_iters = steps_for(minutes, runner, loader)
        super().__init__(runner, loader, max_iters, **options)
        del self.dataloader_iterator  # it starts at step 0, before any selection

    def run(self) -> nn.Module:
        runner = self.runner
        adapts = isinstance(self.model, TeacherStudent)
        if adapts or isinstance(self.dataloader.dataset, DomainPairDataset):
            preflight.check_labels_choose_nothing(runner)
        if adapts and not self.model.has_weights:
            self.model.load_source(self.dataloader.dataset.metainfo)
        if self.iter == 0:  # Runners made within one second share their hub
            runner.message_hub.pop_info("selection")
        if is_main_process() and "model" in runner.cfg:
            write_run_config(runner.cfg, Path(runner.work_dir), runner.seed, self.max_iters)
        runner.call_hook("before_train")
        runner.call_hook("before_train_epoch")
        for batch in self._batches():
            runner.model.train()
            self._seed(_STEP)
            self.run_iter(batch)
            if not math.isfinite(runner.message_hub.get_scalar("train/loss").current()):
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

    def _seed(self, purpose: int) -> None:
        key = [self.runner.seed, self.iter, self.runner.rank, purpose]
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))

    def _batches(self) -> Iterator[dict[str, Any]]:
        sampler = self.dataloader.sampler
        self_paced = isinstance(self.model, TeacherStudent) and self.model.is_self_paced
        current = None
        while self.iter < self.max_iters and not self.stop_training:
            this_round = sampler.round_at(self.iter, self.max_iters) if self_paced else 0
            if this_round != current:
                current = this_round
                if self_paced:
                    selection = self._selection(this_round)
                    sampler.selected = selection["selected"]
                sampler.seek(self.iter * self.dataloader.batch_size)
                batches = iter(self.dataloader)
            batch = next(batches)
            if self_paced:
                batch["easy"]["keypoints"] = pseudo_labels(selection, batch["easy"]["index"])
            yield batch

    def _selection(self, number: int) -> dict[str, Any]:
        """The selection of a round. It lives in the message hub, which checkpoints hold."""
        hub, shares = self.runner.message_hub, self.dataloader.sampler.shares
        size = len(self.dataloader.dataset)
        selection = hub.get_info("selection")
        if selection and selection["round"] == number and len(selection["labels"]) == size:
            return {k: v.cpu() if torch.is_tensor(v) else v for k, v in selection.items()}
        self._seed(_ROUND)
        selection = dict(select(self.model, self.dataloader, shares[number]), round=number)
        hub.update_info("selection", selection)
        self.runner.logger.info(
            f"Round {number + 1} of {len(shares)}: {len(selection['selected'])} easy samples "
            f"of {size}"
        )
        return selection
