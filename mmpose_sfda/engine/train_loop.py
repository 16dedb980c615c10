"""A training loop that can be repeated, resumed exactly, and given a time in place of steps."""

import math
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.runner import IterBasedTrainLoop, Runner
from mmpose.registry import LOOPS
from torch import nn

from mmpose_sfda.engine import preflight
from mmpose_sfda.engine.allocator import reusing_freed_memory
from mmpose_sfda.engine.budget import Workload, plan
from mmpose_sfda.engine.run_config import resolved_loader, write_run_config
from mmpose_sfda.engine.seeds import STEP, seed_at
from mmpose_sfda.io.weights import last_checkpoint


@LOOPS.register_module()
class SeededTrainLoop(IterBasedTrainLoop):
    """Trains by steps whose batch and randomness depend only on (seed, step, rank).

    After a resume the loader starts at the right place, so no batch is loaded twice. A model may
    refuse a run early through three optional methods: `check_inputs(runner)`,
    `check_dataset(dataset)` and `check_hooks()`.

    Args:
        max_iters: The number of steps. If None, `epochs` passes over the data set.
        minutes: If given, it overrides both: as many steps as fit in this time, labelling
            included, as measured before the run. Where labelling would take more than
            `labelling_share` of it, fewer samples are used.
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
        labelling_share: float = 0.4,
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
        planners = [hook.workload for hook in runner.hooks if hasattr(hook, "workload")]
        self.workload: Workload = (planners[0] if planners else Workload)(runner, loader)
        if hasattr(self.model, "check_hooks"):
            self.model.check_hooks()
        if max_iters is None:
            max_iters = math.ceil(
                epochs * len(loader.dataset) / (loader.batch_size * runner.world_size)
            )
        self.samples = min(len(loader.dataset), max_samples or len(loader.dataset))
        if minutes is not None:
            with reusing_freed_memory():
                max_iters, self.samples = plan(
                    minutes, self.workload, self.samples, labelling_share
                )
        self.workload.use_samples(self.samples)
        self._is_cut_short = False
        super().__init__(runner, loader, max_iters, **options)
        del self.dataloader_iterator  # it starts at step 0

    @reusing_freed_memory()
    def run(self) -> nn.Module:
        runner = self.runner
        if getattr(self.dataloader.dataset, "has_target", False):
            preflight.check_labels_choose_nothing(runner)
        runner.call_hook("before_train")
        self._write_run_config()
        runner.call_hook("before_train_epoch")
        self.dataloader.sampler.seek(self.iter * self.dataloader.batch_size)
        batches = iter(self.dataloader)
        while self.iter < self.max_iters and not self.stop_training:
            batch = next(batches)
            runner.model.train()
            torch.manual_seed(seed_at(runner, STEP))
            self.run_iter(batch)
            loss = runner.message_hub.get_scalar("train/loss").current()
            if not (math.isfinite(loss) or self._is_cut_short):
                raise preflight.divergence(self.iter)
            self._decide_current_val_interval()
            due = self.iter % self.val_interval == 0 or self.iter == self.max_iters
            if runner.val_loop is not None and due and self.iter >= self.val_begin:
                runner.val_loop.run()
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def end_after_this_step(self) -> None:
        """Make the step under way the last, so that its checkpoint is saved as the final one."""
        self._max_iters, self._is_cut_short = self.iter + 1, True
        self.runner.message_hub.update_info("max_iters", self._max_iters)

    def _write_run_config(self) -> None:
        runner = self.runner
        if is_main_process() and "model" in runner.cfg:
            settled = {"randomness.seed": runner.seed, "train_cfg.max_iters": self.max_iters}
            if self.samples < len(self.dataloader.dataset):
                settled["train_cfg.max_samples"] = self.samples
            write_run_config(runner.cfg, Path(runner.work_dir), settled)
