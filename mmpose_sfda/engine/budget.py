"""Turns minutes into numbers of steps and of crops, so that the run itself stays repeatable."""

import copy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import broadcast_object_list
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.mean_teacher_hook import MeanTeacherHook
from mmpose_sfda.adaptation.teacher_student import TeacherStudent
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.source_config import read_config

_LOOKING_SHARE = 0.4  # of the time, at most, goes to labelling and to the guard
_FEWEST_CROPS = 128
_OVERHEAD = 1.05  # loading, the moving average and checkpoints


def seconds_of(work: Callable[[], Any], repeats: int, limit: float) -> float:
    """The median time of `work` after one call to warm up. It stops early after `limit` seconds."""
    times: list[float] = []
    while len(times) < 2 or (len(times) <= repeats and sum(times) < limit):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return sorted(times[1:])[(len(times) - 1) // 2]


def plan(
    minutes: float, runner: Runner, loader: DataLoader, samples: int, cost: Callable[[int], int]
) -> tuple[int, int]:
    """The steps, and how many of `samples` crops, fit in `minutes`. A resume keeps its own.

    Args:
        cost: How many crops go through the network outside the steps, for a pool of some size.
    """
    earlier = Path(runner.work_dir, "run_config.py")
    if runner._resume and earlier.exists():
        settled = read_config(earlier).train_cfg
        return settled.max_iters, settled.get("max_samples") or samples
    start = time.perf_counter()
    model = copy.deepcopy(getattr(runner.model, "module", runner.model))
    dataset: Any = loader.dataset
    size, seconds, look = loader.batch_size or 1, 60 * minutes, 0.0

    def load() -> dict[str, Any]:
        return loader.collate_fn([dataset[i % len(dataset)] for i in range(size)])

    model.train()
    if isinstance(model, TeacherStudent):
        model.load_source(dataset.metainfo)
        batch = model.data_preprocessor(load())
        batch["keypoints"] = model.label(batch["view"], RandomView())
        look = seconds_of(lambda: model.label(batch["view"], model.view), 3, seconds / 100)
        look /= size * runner.world_size
        while samples > _FEWEST_CROPS and cost(samples) * look > _LOOKING_SHARE * seconds:
            samples = max(_FEWEST_CROPS, int(0.95 * samples))
        next(hook for hook in runner.hooks if isinstance(hook, MeanTeacherHook)).set_modes(model)
        given = dict(target=batch, easy=batch)
    else:
        given = None
    optimizer = build_optim_wrapper(model, copy.deepcopy(runner.optim_wrapper))
    step = seconds_of(lambda: model.train_step(given or load(), optimizer), 15, seconds / 50)
    spent = time.perf_counter() - start + cost(samples) * look
    found = [int((seconds - spent) / (_OVERHEAD * step)), samples]
    broadcast_object_list(found)
    if found[0] < 1:
        raise InputError(
            f"{minutes:.2g} minutes leave no time to train: timing and labelling take "
            f"{spent / 60:.2g} here. Give it more `minutes`."
        )
    return found[0], found[1]
