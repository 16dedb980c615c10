"""A few crops on which models are compared without labels, always under the same views."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.health import Health, agreement, health
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.engine.seeds import seeded
from mmpose_sfda.geometry.views import Keypoints

_VIEWS = [
    RandomView(),
    *(RandomView(30, scale=(0.85, 1.2), shift=0.08, flip=n, cubic=True) for n in (0, 1)),
]


def _joined(parts: Iterable[Keypoints]) -> Keypoints:
    return Keypoints(*map(torch.cat, zip(*parts)))


class Probe:
    """The crops of a small `pool`, held on the device."""

    VIEWS = len(_VIEWS)

    def __init__(self, pool: Pool) -> None:
        self.model, self.batches = pool.model, pool.batches()
        self.tolerance = torch.cat([self.model.tolerance(batch) for batch in self.batches])

    def predictions(self, network: nn.Module) -> list[Keypoints]:
        """What `network` finds in the plain crops, and then in each other view."""
        network = folded(network)
        with seeded(0):
            return [
                _joined(self.model.keypoints(network, batch, draw) for batch in self.batches)
                for draw in _VIEWS
            ]

    def agreement(self, network: nn.Module) -> Tensor:
        """(B, K) how often those views agree."""
        return agreement(self.predictions(network), self.tolerance)

    def health(self, network: nn.Module, reference: Keypoints) -> Health:
        """The figures of `network`, given the pseudo labels of the model that it started as."""
        centres = torch.cat([batch.centre for batch in self.batches])
        return health(self.predictions(network), reference, centres, self.tolerance)
