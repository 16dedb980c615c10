"""Endless seeded streams of indices that can start at any step, sliced by rank."""

import itertools
from collections.abc import Iterator, Sequence, Sized
from typing import Any

import numpy as np
from mmengine.dist import get_dist_info, sync_random_seed
from mmpose.registry import DATA_SAMPLERS
from torch import Tensor
from torch.utils.data import Sampler

from mmpose_sfda.errors import InputError


def easiest(difficulty: Tensor, share: float) -> Tensor:
    """Eq. 8-9 of MAPS: the indices of the `share` of samples with the lowest loss."""
    count = max(1, round(share * len(difficulty)))
    return difficulty.argsort(stable=True)[:count]


@DATA_SAMPLERS.register_module()
class StepSampler(Sampler):
    """Shuffled passes over the `pool` of a data set's indices, which begins as all of them."""

    def __init__(self, dataset: Sized, seed: int | None = None) -> None:
        self.pool = np.arange(len(dataset))
        self.seed = sync_random_seed() if seed is None else seed
        self.rank, self.world_size = get_dist_info()
        self.drawn = 0

    def seek(self, drawn: int) -> None:
        """Make the next iterator start after this rank's first `drawn` indices."""
        self.drawn = drawn

    def __len__(self) -> int:
        return len(self.pool)

    def __iter__(self) -> Iterator[Any]:
        return self._stream(self.pool, key=0)

    def _stream(self, pool: np.ndarray, key: int) -> Iterator[int]:
        first, skip = divmod(self.drawn * self.world_size + self.rank, len(pool))
        passes = (
            np.random.default_rng([self.seed, key, number]).permutation(pool).tolist()
            for number in itertools.count(first)
        )
        return itertools.islice(itertools.chain.from_iterable(passes), skip, None, self.world_size)


@DATA_SAMPLERS.register_module()
class SelfPacedSampler(StepSampler):
    """Pairs each draw from all samples with one from the easy samples of the current round.

    It yields `dict(target=i, easy=j)`, or `dict(target=i)` while nothing is selected.

    Args:
        shares: The share of samples to keep in each round. The rounds are equally long.
        rounds: If given, that many rounds, with shares spread evenly from the first to the last.
    """

    def __init__(
        self,
        dataset: Sized,
        shares: Sequence[float] = (0.3, 0.4, 0.5),
        rounds: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(dataset, seed)
        listed = np.atleast_1d(shares)
        if not len(listed) or not ((listed > 0) & (listed <= 1)).all():
            raise InputError(f"`shares` must be above 0 and at most 1, not {shares}.")
        if rounds is not None and rounds < 1:
            raise InputError(f"`rounds` must be at least 1, not {rounds}.")
        self.shares = np.linspace(listed[0], listed[-1], rounds) if rounds else listed
        self.selected: Tensor | None = None

    def __iter__(self) -> Iterator[dict[str, int]]:
        streams = dict(target=super().__iter__())
        if self.selected is not None:
            streams["easy"] = self._stream(self.selected.numpy(), key=1)
        return (dict(zip(streams, draw)) for draw in zip(*streams.values()))
