"""Even samples of long sequences."""

import numpy as np


def evenly(values: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of `values`, each from the middle of an equal part of them."""
    count = min(count, len(values))
    return values[(2 * np.arange(count) + 1) * len(values) // (2 * count or 1)]


def whole_groups(groups: np.ndarray, count: int) -> np.ndarray:
    """The places of about `count` items, taken `evenly` by group so that none is split."""
    names = np.unique(groups)
    chosen = evenly(names, -(-count * len(names) // max(1, len(groups))))
    return np.flatnonzero(np.isin(groups, chosen))
