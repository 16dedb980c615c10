"""Refuses, before any training, a run that would give a wrong result or destroy one."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

from mmengine.hooks import CheckpointHook, EarlyStoppingHook
from mmengine.optim import ReduceOnPlateauParamScheduler
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.guard import GuardHook
from mmpose_sfda.adaptation.losses.consensus import ConsensusLoss
from mmpose_sfda.adaptation.mean_teacher_hook import MeanTeacherHook
from mmpose_sfda.adaptation.statistics_hook import StatisticsHook
from mmpose_sfda.adaptation.teacher_student import TeacherStudent
from mmpose_sfda.engine.samplers import SelfPacedSampler, StepSampler
from mmpose_sfda.errors import InputError, MissingDataError
from mmpose_sfda.papers.maps.losses import SelfMixupLoss, SelfPacedLoss


@contextlib.contextmanager
def all_that_is_missing(runner: Runner, model: nn.Module) -> Iterator[None]:
    """Around the loading of the data: report missing data and a missing source model together."""
    problems = []
    try:
        yield
    except MissingDataError as error:
        config = shlex.quote(runner.cfg.filename or "CONFIG")
        command = f"python tools/browse.py {config} --cfg-options data_root=DIR"
        problems.append(f"{error}\nTo check the data before a run: {command}")
    if isinstance(model, TeacherStudent) and not runner._load_from:
        try:
            model.find_source()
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


def check_no_teacher_hooks(runner: Runner) -> None:
    """For a model that has no teacher."""
    for hook in runner.hooks:
        if isinstance(hook, MeanTeacherHook | GuardHook | StatisticsHook):
            raise InputError(f"{type(hook).__name__} needs a TeacherStudent. Remove the hook.")


def check_teacher_student(runner: Runner, model: TeacherStudent, loader: DataLoader) -> None:
    """Each part that a source-free method relies on must be there."""
    losses = model.losses.values()
    if not losses:
        raise InputError("Every loss in `model.losses` is off. Switch one on, or only test.")
    if sum(isinstance(hook, MeanTeacherHook) for hook in runner.hooks) != 1:
        raise InputError(
            "The teacher needs exactly one MeanTeacherHook. Set `default_hooks.mean_teacher` to "
            "dict(type='MeanTeacherHook', batch_norm='frozen')."
        )
    if model.is_self_paced and not isinstance(loader.sampler, SelfPacedSampler):
        raise InputError("SelfPacedLoss needs `train_dataloader.sampler.type='SelfPacedSampler'`.")
    if sum(isinstance(loss, SelfPacedLoss | ConsensusLoss) for loss in losses) > 1:
        raise InputError(
            "A run labels its crops in one way. Keep one SelfPacedLoss or ConsensusLoss."
        )
    if loader.batch_size == 1 and any(isinstance(loss, SelfMixupLoss) for loss in losses):
        raise InputError("SelfMixupLoss mixes two samples. Use a `batch_size` of at least 2.")
