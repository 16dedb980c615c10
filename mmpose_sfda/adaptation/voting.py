"""Pseudo labels that are better than the model that gives them: many views vote."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from mmengine.dist import broadcast
from torch import Tensor, nn

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.labelling import LABELLERS, Labeller, Labels
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.wrapper import EstimatorWrapper
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry import gaussians
from mmpose_sfda.geometry.consensus import fuse
from mmpose_sfda.geometry.views import Keypoints, View

# A view's confidence, raised to these powers, is its chance of being upright and its vote's weight.
_UPRIGHT_POWER, _VOTE_POWER = 8, 4
_RARE_TURN, _TURN_SAMPLES = 0.02, 64


def antialiased(crops: View) -> View:
    """MMPose shrinks an image with no filter. This blurs each crop by as much as it was shrunk."""
    sigma = (1 - crops.scale).clamp(min=0.01)[:, None, None, None]
    return crops._replace(images=gaussians.blur(crops.images.float(), sigma, radius=3))


def _confidence(votes: list[Keypoints]) -> Tensor:
    """(V, B) each view's confidence in the whole pose."""
    return torch.stack([vote.score.clamp(min=1e-3).mean(dim=1) for vote in votes])


def _upright(confidence: Tensor, shares: Tensor) -> Tensor:
    """(T, B) the chance that each turn stands a body upright, given how common each turn is."""
    return (_UPRIGHT_POWER * confidence.log() + shares[:, None].log()).softmax(dim=0)


def far_turned(shares: Tensor) -> float:
    """The share of bodies that lie over 45° from the commonest of (T,) evenly spread turns.

    A body that only leans is no reason to teach the model bodies that are upside down.
    """
    steps = (torch.arange(len(shares), device=shares.device) - shares.argmax()) % len(shares)
    is_far = 8 * steps.minimum(len(shares) - steps) > len(shares)
    return float(shares[is_far].sum() / shares.sum())


@LABELLERS.register_module()
@dataclass
class Voting(Labeller):
    """Predicts a crop at several angles, then again near those that the model is surest of.

    Each keypoint's label is the centre of the heaviest cluster among these votes.

    Args:
        turns: How many angles, spread over the circle, a body may stand at.
        views: How many views follow.
        view: The fields of the `RandomView` of each view.
        mirror: Whether every second view is mirrored. If not, no view of the run is.
        antialias: See `antialiased`.
    """

    turns: int = 8
    views: int = 6
    view: dict[str, Any] = field(
        default_factory=lambda: dict(rotation=12, scale=(1.0, 1.2), shift=0.03, cubic=True)
    )
    antialias: bool = True
    mirror: bool = True

    def __post_init__(self) -> None:
        if self.turns < 1 or self.views < 0:
            raise InputError(
                f"Voting needs at least 1 turn and 0 views, not {self.turns} and {self.views}."
            )
        self._draw, self._turns_tried = RandomView(**self.view), self.turns

    def rehearse(self, pool: Pool, one_pass: float) -> None:
        shares = self.shares(pool.model, pool.network, pool.evenly(_TURN_SAMPLES // 4).batches())
        self._turns_tried = int(shares.count_nonzero())

    def cost(self, crops: int) -> float:
        return crops * (self._turns_tried + self.views) + min(crops, _TURN_SAMPLES) * self.turns

    def __call__(self, pool: Pool) -> Labels:
        shares = self.shares(pool.model, pool.network, pool.evenly(_TURN_SAMPLES).batches())
        broadcast(shares)

        def label(crops: View) -> list[Tensor]:
            xy, weight = self.votes(pool.model, pool.network, crops, shares)
            votes = torch.cat([xy, weight[..., None]], dim=-1).transpose(0, 1)
            return [*fuse(xy, weight, pool.model.tolerance(crops)), votes]

        *found, votes = pool.map(label)
        return Labels(Keypoints(*found), far_turned(shares), votes)

    def shares(self, model: EstimatorWrapper, network: nn.Module, batches: list[View]) -> Tensor:
        """(T,) how common each turn is among `batches`. A rare one gets 0, and is never tried."""
        turns = torch.arange(self.turns, device=batches[0].images.device)
        confidence = torch.cat(
            [_confidence(self._turned(model, network, self._seen(b), turns)) for b in batches], 1
        )
        shares = torch.ones_like(confidence[:, 0])
        for _ in range(4):  # expectation-maximisation
            shares = _upright(confidence, shares).mean(dim=1)
        return shares * (shares >= min(_RARE_TURN, float(shares.max())))

    def votes(
        self, model: EstimatorWrapper, network: nn.Module, crops: View, shares: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(V, B, K, 2) each view's keypoints, and (V, B, K) weights, high where it is sure."""
        crops, turns = self._seen(crops), shares.nonzero()[:, 0]
        votes = self._turned(model, network, crops, turns)
        taken = list(turns[:, None].expand(-1, len(crops.images)))
        chances = _upright(_confidence(votes), shares[turns]).T
        for _ in range(self.views):
            taken.append(turns[torch.multinomial(chances, 1)[:, 0]])
            draw = replace(self._draw, flip=len(votes) % 2 * self.mirror)
            votes.append(model.keypoints(network, crops, draw, taken[-1] * (360 / self.turns)))
        trust = _confidence(votes) ** _VOTE_POWER * shares[torch.stack(taken)] ** 0.25
        xy, score, valid = map(torch.stack, zip(*votes))
        weight = score * valid * (trust / trust.sum(dim=0))[..., None]
        return xy, weight

    def _seen(self, crops: View) -> View:
        return antialiased(crops) if self.antialias else crops

    def _turned(
        self, model: EstimatorWrapper, network: nn.Module, crops: View, turns: Tensor
    ) -> list[Keypoints]:
        return [
            model.keypoints(
                network, crops, replace(self._draw, rotation=0, flip=n % 2 * self.mirror), angle
            )
            for n, angle in enumerate(turns * (360 / self.turns))
        ]
