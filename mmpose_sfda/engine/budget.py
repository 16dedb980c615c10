"""Turns minutes into a number of steps, so that the run itself stays repeatable."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import broadcast_object_list
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from torch.utils.data import DataLoader, default_collate

from mmpose_sfda.engine.mean_teacher_hook import MeanTeacherHook
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.models import TeacherStudent
from mmpose_sfda.models.augment import RandomView


def _seconds(work: Callable[[], Any], repeats: int) -> float:
    """The median time of `work`, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return sorted(times[1:])[repeats // 2]


def steps_for(minutes: float, runner: Runner, loader: DataLoader) -> int:
    """The steps that fit in `minutes`, timed on a copy of the model. A resume keeps its own."""
    earlier = Path(runner.work_dir, "run_config.py")
    if runner._resume and earlier.exists():
        return read_config(earlier).train_cfg.max_iters
    model = copy.deepcopy(getattr(runner.model, "module", runner.model))
    if not isinstance(model, TeacherStudent):
        raise InputError("`minutes` times source-free adaptation only. Set `max_iters` instead.")
    dataset: Any = loader.dataset
    size = loader.batch_size or 1
    model.load_source(dataset.metainfo)
    batch = model.data_preprocessor(
        default_collate([dataset[i % len(dataset)] for i in range(size)])
    )
    batch["keypoints"] = model.label(batch["view"], RandomView())

    seconds = 60 * minutes
    if model.is_self_paced:
        one_pass = _seconds(lambda: model.difficulty(batch["view"], batch["keypoints"]), 3)
        rounds = len(loader.sampler.shares)  # type: ignore[attr-defined]
        seconds -= 2 * one_pass * rounds * len(dataset) / (size * runner.world_size)
    hook = next(hook for hook in runner.hooks if isinstance(hook, MeanTeacherHook))
    hook.set_modes(model.train())
    optimizer = build_optim_wrapper(model, copy.deepcopy(runner.optim_wrapper))
    step = _seconds(lambda: model.train_step(dict(target=batch, easy=batch), optimizer), 7)
    steps = [int(seconds / step)]
    broadcast_object_list(steps)
    if steps[0] < 1:
        raise InputError(
            f"{minutes} minutes leave no time to train on {len(dataset)} samples. "
            "Raise `train_cfg.minutes`."
        )
    return steps[0]
