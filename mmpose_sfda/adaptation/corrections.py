"""Undoes a change of camera for the network that gives the pseudo labels, as far as that is simple.

Only the labels gain from it. The student still sees the crops as they are, through the source's
BatchNorm statistics, so the result needs no filter and keeps its old domain.
"""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mmpose_sfda.adaptation.augment import RandomView, grey
from mmpose_sfda.adaptation.batch_norm import batch_norms, with_statistics_of
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.voting import antialiased
from mmpose_sfda.engine.folding import folded
from mmpose_sfda.geometry import gaussians
from mmpose_sfda.geometry.views import View

_FILTERS: dict[str, Callable[[Tensor], Tensor]] = {
    "in grey": lambda images: grey(images).expand_as(images),
    "as negatives": lambda images: 255 - images,
    "blurred": lambda images: gaussians.blur(images, images.new_ones(len(images), 1, 1, 1), 3),
}
# The early layers' statistics describe the camera. The late ones' describe the bodies, which may
# truly differ. These are the shares of the layers, from the first on, that may take the footage's.
_DEPTHS = (0.0, 0.2, 0.45)
_SAMPLES, _BATCH = 48, 16
_WORTHWHILE = 1.05  # times the confidence so far, which a correction must reach


def cost(crops: int) -> int:
    """The work of `corrected`, in passes of one crop through the network."""
    return min(crops, _SAMPLES) * (2 + len(_FILTERS) + len(_DEPTHS))


def _sample(pool: Pool) -> list[View]:
    """Each batch is spread over the footage, since BatchNorm normalises it by itself."""
    some = pool.evenly(_SAMPLES)
    count = math.ceil(len(some) / _BATCH)
    parts = (some.take(np.arange(start, len(some), count)) for start in range(count))
    return [batch for part in parts for batch in part.batches()]


def _seen(pool: Pool, sample: list[View]) -> list[View]:
    return [antialiased(pool.filtered(batch)) for batch in sample]


def _confidence(pool: Pool, sample: list[View]) -> float:
    found = [pool.model.keypoints(pool.network, each, RandomView()) for each in _seen(pool, sample)]
    return float(torch.cat([each.score for each in found]).mean())


def _filtered(pool: Pool, _: list[View]) -> Iterator[tuple[str, Pool]]:
    for name, function in _FILTERS.items():
        yield f"the crops {name}", replace(pool, image_filter=function)


def _renormalised(pool: Pool, sample: list[View]) -> Iterator[tuple[str, Pool]]:
    teacher = pool.model.reported
    if len(pool) < 2 or not batch_norms(teacher):
        return
    network = copy.deepcopy(teacher)
    own = batch_norms(with_statistics_of(pool.model, teacher, _seen(pool, sample)))
    for count in sorted({max(1, round(share * len(own))) for share in _DEPTHS}):
        for layer, measured in zip(batch_norms(network), own[:count]):
            layer.load_state_dict(measured.state_dict())
        name = f"the footage's statistics in {count} of {len(own)} BatchNorm layers"
        yield name, replace(pool, network=folded(network))


def corrected(pool: Pool) -> tuple[Pool, list[str]]:
    """`pool` with the filter, and then the statistics, under which its teacher is clearly surest.

    With it comes a sentence for the user on each correction.
    """
    sample, sentences = _sample(pool), []
    confidence = _confidence(pool, sample)
    for candidates in (_filtered, _renormalised):
        tried = ((_confidence(each, sample), name, each) for name, each in candidates(pool, sample))
        best = max(tried, key=lambda row: row[0], default=None)
        if best and best[0] > max(confidence, _WORTHWHILE * confidence):
            sentences.append(
                f"The labels are made with {best[1]}, which raises the confidence from "
                f"{confidence:.2f} to {best[0]:.2f}."
            )
            confidence, _, pool = best
    return pool, sentences
