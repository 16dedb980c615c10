"""Randomness that depends only on where in a run it is drawn."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.runner import Runner

STEP, LABELLING = range(2)


def seed_at(runner: Runner, purpose: int) -> int:
    """A seed that is keyed on the run's seed, its step, the rank and the `purpose`."""
    key = [runner.seed, runner.iter, runner.rank, purpose]
    return int(np.random.SeedSequence(key).generate_state(1)[0])


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Within the block torch draws from `seed`. Afterwards it goes on where it was."""
    with torch.random.fork_rng([torch.cuda.current_device()] if get_device() == "cuda" else []):
        torch.manual_seed(seed)
        yield
