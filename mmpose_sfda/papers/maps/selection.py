"""Self-paced selection: each round, the samples with the lowest loss are learnt as if labelled."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import torch
from mmpose.registry import DATA_SAMPLERS
from torch import Tensor, nn

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.losses.base import regression_loss
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.rounds import Rounds, Selection
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.engine.samplers import StepSampler
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.views import Keypoints, View

_SHARES = (0.3, 0.4, 0.5)


@torch.no_grad()
def difficulty(
    model: EstimatorWrapper, network: nn.Module, crops: View, labels: Keypoints
) -> Tensor:
    """Eq. 7: (B,) the loss of `network` on those of its labels that a random view shows."""
    view, labels = model.augment(crops, labels)
    loss = regression_loss(model.adapter, model.run(network, view.images), labels)
    return (loss.sum(dim=1) / labels.valid.sum(dim=1)).nan_to_num(torch.inf)


def easiest(difficulties: Tensor, share: float) -> Tensor:
    """Eq. 8-9: the indices of the `share` of samples with the lowest loss."""
    count = max(1, int(share * len(difficulties) + 1e-6))  # rounded down, as released
    return difficulties.argsort(stable=True)[:count]


@DATA_SAMPLERS.register_module()
class SelfPacedSampler(StepSampler):
    """A `StepSampler` that also says how many samples `SelfPacedLoss` counts as easy.

    Args:
        shares: The share of samples to keep in each round. The rounds are equally long.
        rounds: If given, that many rounds, with shares spread evenly from the first to the last.
    """

    def __init__(
        self,
        dataset: Sized,
        shares: Sequence[float] = _SHARES,
        rounds: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(dataset, **options)
        listed = np.atleast_1d(shares)
        if not len(listed) or not ((listed > 0) & (listed <= 1)).all():
            raise InputError(f"`shares` must be above 0 and at most 1, not {shares}.")
        if rounds is not None and rounds < 1:
            raise InputError(f"`rounds` must be at least 1, not {rounds}.")
        self.shares = np.linspace(listed[0], listed[-1], rounds) if rounds else listed


class SelfPacedRounds(Rounds):
    """Step 3 of Algorithm 1. Under another sampler than MAPS's own, the shares are the paper's."""

    stream = "easy"

    def __init__(self, sampler: Any) -> None:
        self.shares = getattr(sampler, "shares", _SHARES)
        self.count = len(self.shares)

    def cost(self, crops: int) -> float:
        return 2 * crops * self.count

    def select(self, pool: Pool, number: int) -> Selection:
        """Eq. 11."""

        def score(crops: View) -> list[Tensor]:
            found = pool.model.keypoints(pool.network, crops, RandomView())
            return [*found, difficulty(pool.model, pool.network, crops, found)]

        *labels, difficulties = pool.map(score)
        selection = Selection.of(pool, Keypoints(*labels), number)
        selection.selected = selection.selected[easiest(difficulties, self.shares[number])]
        selection.difficulty = pool.scattered(difficulties)
        return selection
