"""Training and test splits."""

import math
import random

import numpy as np


def seeded_split(groups: np.ndarray, test_share: float, split: str) -> np.ndarray:
    """The indices of `split`. Samples of one group, such as a shot, stay together."""
    names, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    room = math.ceil(round(test_share * len(groups), 6))
    tested = np.zeros(len(names), bool)
    for group in np.random.RandomState(0).permutation(len(names)):  # the same in every numpy
        if sizes[group] <= room:
            tested[group] = True
            room -= sizes[group]
    if len(names) > 1 and not tested.any():
        tested[sizes.argmin()] = True
    return np.flatnonzero(tested[group_of] == (split == "test"))


def shuffled_cut[Item](samples: list[Item], split: str) -> list[Item]:
    """RegDA's split, which the papers follow: the first fifth, 3200 at most, is for testing."""
    samples = list(samples)
    random.Random(42).shuffle(samples)
    cut = min(int(len(samples) * 0.2), 3200)
    return samples[:cut] if split == "test" else samples[cut:]
