"""Clocks that tell the networks' own time from the rest."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from mmengine.hooks import Hook
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.runner import Runner
from torch import nn

from mmpose_sfda.papers.voxelpose_da.networks import CuboidProposalNet, PoseRegressionNet

# These only hand work on: the layers inside them count, and what they do round those does not.
_WRAPPERS = (BaseModel, BaseDataPreprocessor, CuboidProposalNet, PoseRegressionNet)


def now() -> float:
    """The time, once any GPU has caught up."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class Timing(NamedTuple):
    """Seconds."""

    total: float
    networks: float | None = None  # None where there is no network


class Spent:
    """Adds up the time of calls. One inside another counts once."""

    def __init__(self) -> None:
        self.seconds, self._depth = 0.0, 0

    def _enter(self) -> None:
        self.seconds -= 0 if self._depth else now()
        self._depth += 1

    def _leave(self) -> None:
        self._depth -= 1
        self.seconds += 0 if self._depth else now()

    def watch(self, owner: Any, name: str) -> Spent:
        """Count every call of the function `owner.name`."""
        stock = getattr(owner, name)

        def timed(*arguments: Any, **options: Any) -> Any:
            self._enter()
            try:
                return stock(*arguments, **options)
            finally:
                self._leave()

        setattr(owner, name, timed)
        return self

    def watch_networks(self) -> Spent:
        """Count every network's forward pass in this process, and every backward pass."""
        hooks = nn.modules.module
        hooks.register_module_forward_pre_hook(
            lambda module, _: None if isinstance(module, _WRAPPERS) else self._enter()
        )
        hooks.register_module_forward_hook(
            lambda module, *_: None if isinstance(module, _WRAPPERS) else self._leave()
        )
        return self.watch(torch.autograd, "backward")

    def of(self, work: Callable[[], Any]) -> Timing:
        """The time of `work`, and the part of it that was counted."""
        start, before = now(), self.seconds
        work()
        return Timing(now() - start, self.seconds - before or None)


class StepClock(Hook):
    """Notes when each step ends, so that a step's time includes its data and every hook."""

    priority = "LOWEST"

    def __init__(self, counted: Callable[[], float] = lambda: 0.0) -> None:
        self.counted = counted
        self.ends: list[tuple[float, float]] = []

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        self.ends.append((now(), self.counted()))

    @property
    def median(self) -> Timing:
        """The middle step, of all but the first."""
        steps = sorted(Timing(b[0] - a[0], b[1] - a[1]) for a, b in zip(self.ends, self.ends[1:]))
        return steps[(len(steps) - 1) // 2]
