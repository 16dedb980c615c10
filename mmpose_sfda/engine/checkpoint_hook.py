"""Checkpoints that a crash cannot damage."""

import math
import os
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner
from mmpose.registry import HOOKS

from mmpose_sfda.compat.checkpoints import FORMAT_VERSION
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic, remove_leftovers, write_text
from mmpose_sfda.io.weights import is_finite


@HOOKS.register_module()
class AtomicCheckpointHook(CheckpointHook):
    """mmengine's hook for local folders. An old checkpoint goes only once the new one is whole.

    Args:
        count: If given, it sets the `interval`: about this many are written in the run.
    """

    def __init__(self, count: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.count = count

    def before_train(self, runner: Runner) -> None:
        if self.count:
            self.interval = math.ceil(runner.max_iters / self.count)
        accumulated = runner.optim_wrapper._accumulative_counts
        if self.interval > 0:  # a checkpoint holds no half-summed gradient
            self.interval = math.ceil(self.interval / accumulated) * accumulated
        super().before_train(runner)
        if runner._resume and is_main_process():
            remove_leftovers(Path(self.out_dir))

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        if not is_finite(runner.model):
            raise InputError(
                f"Training diverged by step {step}, and no checkpoint of it was saved. "
                "Lower `optim_wrapper.optimizer.lr`."
            )
        path = Path(self.out_dir, self.filename_tmpl.format(step))
        self.last_ckpt = str(path)
        runner.message_hub.update_info("last_ckpt", self.last_ckpt)
        stale = []
        if self.max_keep_ckpts > 0 and step not in self.keep_ckpt_ids:
            stale = [*self.keep_ckpt_ids, step][: -self.max_keep_ckpts]
            self.keep_ckpt_ids.append(step)
            runner.message_hub.update_info("keep_ckpt_ids", list(self.keep_ckpt_ids))
        if not is_main_process():
            return
        with atomic(path) as scratch:
            runner.save_checkpoint(
                str(scratch.parent),
                scratch.name,
                save_optimizer=self.save_optimizer,
                save_param_scheduler=self.save_param_scheduler,
                meta=dict(meta, mmpose_sfda_format=FORMAT_VERSION),
                by_epoch=self.by_epoch,
            )
        write_text(Path(runner.work_dir, "last_checkpoint"), os.path.abspath(path))
        for old in stale:
            Path(self.out_dir, self.filename_tmpl.format(old)).unlink(missing_ok=True)
