"""Turns minutes into numbers of steps and of samples, so that the run itself stays repeatable."""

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

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.source_config import read_config

_FEWEST_SAMPLES, _BARE_SAMPLES = 128, 32  # the second is for a run that has no time for the first
_LEAST_TRAINING = 0.1  # of a run's time
_OVERHEAD = 1.05  # loading, hooks and checkpoints


class Workload:
    """What `SeededTrainLoop` must know of a method to plan its run. This one is plain training.

    A method with more to do brings a hook whose `workload(runner, loader)` returns a subclass.
    """

    def __init__(self, runner: Runner, loader: DataLoader) -> None:
        self.runner, self.loader = runner, loader
        self.model: Any = getattr(runner.model, "module", runner.model)
        self.sampler: Any = loader.sampler

    def load_batch(self) -> dict[str, Any]:
        """The first few samples."""
        dataset: Any = self.loader.dataset
        count = self.loader.batch_size or 1
        return self.loader.collate_fn([dataset[i % len(dataset)] for i in range(count)])

    def rehearse(
        self, model: Any, limit: float
    ) -> tuple[Callable[[], dict[str, Any]], Callable[[int], float]]:
        """Make the copy `model` ready for a few timed steps, in about `limit` seconds.

        Returns:
            What gives a batch; and the seconds outside the steps, for a number of samples.
        """
        return self.load_batch, lambda _: 0.0

    def use_samples(self, count: int) -> None:
        """Train on about `count` samples, spread over the data set."""
        self.sampler.pool = evenly(self.sampler.pool, count)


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


def plan(minutes: float, workload: Workload, samples: int, share: float) -> tuple[int, int]:
    """The steps, and how many of `samples`, fit in `minutes`. A resumed run keeps its own.

    Args:
        share: Of the time, the most that the work outside the steps may take.
    """
    runner = workload.runner
    earlier = Path(runner.work_dir, "run_config.py")
    if runner._resume and earlier.exists():
        settled = read_config(earlier).train_cfg
        return settled.max_iters, settled.get("max_samples") or samples
    start, seconds = time.perf_counter(), 60 * minutes
    model = copy.deepcopy(workload.model).train()
    batch, outside = workload.rehearse(model, seconds / 100)
    optimizer = build_optim_wrapper(model, copy.deepcopy(runner.optim_wrapper))
    step = seconds_of(lambda: model.train_step(batch(), optimizer), 15, seconds / 50)
    for fewest in (_FEWEST_SAMPLES, _BARE_SAMPLES):
        while samples > fewest and outside(samples) > share * seconds:
            samples = max(fewest, int(0.95 * samples))
        spent = time.perf_counter() - start + outside(samples)
        if spent < (1 - _LEAST_TRAINING) * seconds:
            break
    found = [int((seconds - spent) / (_OVERHEAD * step)), samples]
    broadcast_object_list(found)
    if found[0] < 1:
        raise InputError(
            f"{minutes:.2g} minutes leave no time to train: timing and labelling take "
            f"{spent / 60:.2g} here. Give it more `minutes`, or a recipe that does less."
        )
    return found[0], found[1]
