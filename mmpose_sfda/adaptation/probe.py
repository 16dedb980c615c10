"""A few crops on which models are compared without labels, always under the same views."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.health import Health, agreement, health
from mmpose_sfda.adaptation.voting import Voting
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.geometry.views import Keypoints

_BATCH = 32
_VIEWS = [
    RandomView(),
    *(RandomView(30, scale=(0.85, 1.2), shift=0.08, flip=n, cubic=True) for n in (0, 1)),
]


def _joined(parts: Iterable[Keypoints]) -> Keypoints:
    return Keypoints(*map(torch.cat, zip(*parts)))


class Probe:
    """The crops `indices` of `dataset`, on the device of `model`, which runs the networks."""

    LOOKS = len(_VIEWS)

    def __init__(self, model: EstimatorWrapper, dataset: Any, indices: np.ndarray) -> None:
        self.model = model
        parts = (indices[start : start + _BATCH] for start in range(0, len(indices), _BATCH))
        self.batches = [
            model.data_preprocessor(default_collate([dataset[int(i)]["view"] for i in part]))
            for part in parts
        ]
        self.tolerance = torch.cat([model.tolerance(batch) for batch in self.batches])

    @contextmanager
    def _same_views(self) -> Iterator[None]:
        device = self.tolerance.device
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(0)
            yield

    def looks(self, network: nn.Module) -> list[Keypoints]:
        """What `network` finds in the plain crops, and then in each other view."""
        network = folded(network)
        with self._same_views():
            return [
                _joined(self.model.look(network, batch, draw) for batch in self.batches)
                for draw in _VIEWS
            ]

    def agreement(self, network: nn.Module) -> Tensor:
        """(B, K) how often those looks agree."""
        return agreement(self.looks(network), self.tolerance)

    def consensus(self, network: nn.Module) -> Keypoints:
        """The best labels that `network` can give these crops."""
        network, vote = folded(network), Voting()
        with self._same_views():
            shares = vote.shares(self.model, network, self.batches)
            return _joined(vote(self.model, network, batch, shares) for batch in self.batches)

    def health(self, network: nn.Module, reference: Keypoints) -> Health:
        """The figures of `network`, given the `consensus` of the model that it started as."""
        centres = torch.cat([batch.centre for batch in self.batches])
        return health(self.looks(network), reference, centres, self.tolerance)
