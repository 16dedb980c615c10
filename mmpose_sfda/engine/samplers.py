"""Seeded streams of indices that can start at any step, sliced by rank."""

import itertools
import math
from collections.abc import Iterator, Sized

import numpy as np
from mmengine.dist import get_dist_info, sync_random_seed
from mmpose.registry import DATA_SAMPLERS
from torch.utils.data import Sampler

from mmpose_sfda.errors import check_choice


@DATA_SAMPLERS.register_module()
class StepSampler(Sampler):
    """Shuffled passes over the `pool` of a data set's indices, which begins as all of them.

    It gives one epoch at a time, as mmengine's loops expect. After `seek`, it never ends.

    Args:
        stream: Samplers with the same seed and another number shuffle differently.
        shuffle: Only true. It is taken because a stock config's sampler passes it on.
    """

    def __init__(
        self, dataset: Sized, seed: int | None = None, stream: int = 0, shuffle: bool = True
    ) -> None:
        check_choice("shuffle", shuffle, [True])
        self.pool = np.arange(len(dataset))
        self.seed, self.stream = sync_random_seed() if seed is None else seed, stream
        self.rank, self.world_size = get_dist_info()
        self.drawn, self.is_endless = 0, False

    def seek(self, drawn: int) -> None:
        """Make the next iterator start after this rank's first `drawn` indices."""
        self.drawn, self.is_endless = drawn, True

    def set_epoch(self, epoch: int) -> None:
        """Make the next iterator give that epoch."""
        self.drawn = epoch * len(self)

    def __len__(self) -> int:
        return math.ceil(len(self.pool) / self.world_size)

    def __iter__(self) -> Iterator[int]:
        pool = self.pool
        first, skip = divmod(self.drawn * self.world_size + self.rank, len(pool))
        passes = (
            np.random.default_rng([self.seed, self.stream, number]).permutation(pool).tolist()
            for number in itertools.count(first)
        )
        own = itertools.islice(itertools.chain.from_iterable(passes), skip, None, self.world_size)
        return itertools.islice(own, None if self.is_endless else len(self))
