"""Figures that tell, with no labels, whether a model has got better or worse."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mmpose_sfda.geometry.views import Keypoints

MARGIN = 0.02  # a smaller change in `merit` is within the noise of a hundred crops
# Fitted to runs whose true gain is known: points of PCK for each unit of `merit`, and the most that
# is ever claimed. Where a model comes to agree with all its labels, many of those are still wrong.
_POINTS, _MOST_POINTS = 70, 27
_BLIND, _MOST_DRIFT = 0.35, 0.05


class Health(NamedTuple):
    """A model's figures on some crops. All but `spread` run from 0 to 1."""

    agreement: float  # the share of keypoints on which two views of a crop agree
    fidelity: float  # the share of the reference's keypoints that the plain crop gives too
    spread: float  # how far the poses of different crops lie apart, in tolerances
    confidence: float

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Health:
        """From a record of the guard's, which may hold more."""
        return cls(*(record[name] for name in cls._fields))

    @property
    def merit(self) -> float:
        """Training raises agreement even as a model drifts, so fidelity counts as much."""
        return self.agreement + self.fidelity


def _near(first: Keypoints, second: Keypoints, tolerance: Tensor) -> Tensor:
    return (first.xy - second.xy).norm(dim=-1) < tolerance[:, None]


def agreement(views: Sequence[Keypoints], tolerance: Tensor) -> Tensor:
    """(B, K) the share of pairs of `views` that find a keypoint within the (B,) `tolerance`."""
    pairs = [_near(a, b, tolerance) & a.valid & b.valid for a, b in combinations(views, 2)]
    return torch.stack(pairs).float().mean(dim=0)


def health(
    views: Sequence[Keypoints], reference: Keypoints, centres: Tensor, tolerance: Tensor
) -> Health:
    """The figures of `views`, the first of which is at the plain crops round (B, 2) `centres`.

    A keypoint weighs as much as the `reference` is sure of it, so unseen ones hardly count.
    """
    weight = reference.score / reference.score.sum().clamp(min=1e-12)
    plain = views[0]
    poses = (plain.xy - centres[:, None]) / tolerance[:, None, None]
    apart = (poses - poses.median(dim=0).values).norm(dim=-1)
    figures = agreement(views, tolerance), _near(plain, reference, tolerance), apart, plain.score
    return Health(*(float((each * weight).sum().nan_to_num(0, 0, 0)) for each in figures))


def estimated_gain(adapted: Health, source: Health) -> float:
    """About how many points of PCK@0.05 `adapted` gains over `source`, on footage like this."""
    return _MOST_POINTS * math.tanh(_POINTS * (adapted.merit - source.merit) / _MOST_POINTS)


def is_blind(start: Health) -> bool:
    """Whether a model's views agree so seldom that its labels would be noise."""
    return start.agreement < _BLIND


def objection(adapted: Health, source: Health, has_labels: bool = False) -> str | None:
    """Why `adapted` should not replace `source`, if there is a reason.

    Labels may lead a model away from what the source was sure of, so then that is no reason.
    They may also remove most of its spread, which in one short clip is mostly error.
    """
    drift = 0 if has_labels else source.fidelity - adapted.fidelity
    least_spread = source.spread / (4 if has_labels else 2)
    reasons = {
        "the model lost its confidence": adapted.confidence <= source.confidence / 2,
        "the model gives nearly one pose for every image": adapted.spread < least_spread,
        "the model drifted from what the source model was sure of": drift > _MOST_DRIFT,
        "the estimated gain is too small to tell from chance": (
            adapted.agreement - source.agreement - drift < (0 if has_labels else MARGIN)
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
