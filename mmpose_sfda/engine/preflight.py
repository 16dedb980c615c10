"""Refuses, before any training, a run that would give a wrong result or destroy one."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.hooks import CheckpointHook, EarlyStoppingHook
from mmengine.optim import ReduceOnPlateauParamScheduler
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmpose_sfda.engine.samplers import StepSampler
from mmpose_sfda.errors import InputError, MissingDataError


@contextlib.contextmanager
def all_that_is_missing(runner: Runner, model: Any) -> Iterator[None]:
    """Around the loading of the data: report missing data and a model's missing inputs together."""
    problems = []
    try:
        yield
    except MissingDataError as error:
        config = shlex.quote(runner.cfg.filename or "CONFIG")
        command = f"python tools/browse.py {config} --cfg-options data_root=DIR"
        problems.append(f"{error}\nTo check the data before a run: {command}")
    if hasattr(model, "check_inputs"):
        try:
            model.check_inputs(runner)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n\n".join(problems))


def check_work_dir(runner: Runner) -> None:
    """A new run must not write over another's checkpoints."""
    if not runner._resume and Path(runner.work_dir, "last_checkpoint").exists():
        raise InputError(
            f"{runner.work_dir} already holds a run. Continue it with --resume, "
            "or choose another --work-dir."
        )


def check_sampler(loader: DataLoader) -> None:
    """The loop must be able to start the stream at any step."""
    if not isinstance(loader.sampler, StepSampler):
        raise InputError(
            f"SeededTrainLoop cannot resume a {type(loader.sampler).__name__}. "
            "Set `train_dataloader.sampler.type` to StepSampler or SelfPacedSampler."
        )


def check_labels_choose_nothing(runner: Runner) -> None:
    """Target labels only ever report."""
    schedulers = runner.param_schedulers if isinstance(runner.param_schedulers, list) else []
    for part in [*runner.hooks, *schedulers]:
        saves_best = isinstance(part, CheckpointHook) and part.save_best is not None
        if saves_best or isinstance(part, EarlyStoppingHook | ReduceOnPlateauParamScheduler):
            raise InputError(
                f"{'`save_best`' if saves_best else type(part).__name__} would let the target's "
                "labels choose the model. Remove it: GuardHook chooses without labels."
            )


def divergence(step: int) -> InputError:
    """The error for a run whose loss is no number."""
    return InputError(f"The loss is not finite at step {step}. Lower `optim_wrapper.optimizer.lr`.")
