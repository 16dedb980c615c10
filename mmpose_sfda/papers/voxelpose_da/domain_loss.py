"""The interface between a model and whatever aligns its domains."""

import math
from typing import NamedTuple

from torch import Tensor, nn

from mmpose_sfda.adaptation.losses.base import run_progress


class Domain(NamedTuple):
    """One domain's share of a batch. The two domains may differ in all but the channels."""

    features: Tensor  # (N, C, H, W) the backbone's last
    output: Tensor | None = None  # (N, K, H, W) the head's, for losses that ask for it


def dann_ramp(progress: float) -> float:
    """2 / (1 + exp(-10 p)) - 1, which grows from 0 to 1 over a run (Ganin et al., 2016)."""
    return math.tanh(5 * progress)


class DomainLoss(nn.Module):
    """Gives `loss_domain`, and figures for the log.

    Args:
        weight: Lambda of the paper's Eq. 8.
        ramp: Whether the pull on the backbone grows from 0 over the run, as in DANN.
    """

    needs_output = False

    def __init__(self, weight: float = 0.1, ramp: bool = True) -> None:
        super().__init__()
        self.weight, self.ramp = weight, ramp
        # TransParOptimWrapper puts a list here when it wants this loss on its own.
        self.recorded: list[Tensor] | None = None

    def strength(self) -> float:
        """Where the ramp stands, from 0 to 1."""
        return dann_ramp(run_progress()) if self.ramp else 1.0

    def measure(self, source: Domain, target: Domain) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss before `weight`, and figures for the log."""
        raise NotImplementedError

    def forward(self, source: Domain, target: Domain) -> dict[str, Tensor]:
        loss, figures = self.measure(source, target)
        loss = self.weight * loss
        if self.recorded is not None:
            self.recorded.append(loss)
        return dict(loss_domain=loss, **figures)
