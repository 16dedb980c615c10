"""Finds poses whose left and right are swapped, because the model took a back for a front.

A model that has mostly seen bodies from one side says so too often. When it says otherwise it is
nearly always right, so those poses show what the other side looks like. The poses on which all
of its votes agree show the usual side, and a classifier learns to tell the two apart.
"""

import numpy as np
import torch
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn import functional as F

from mmpose_sfda.geometry.views import Keypoints
from mmpose_sfda.io.sampling import evenly

_FOLDS, _RIDGE, _SAMPLED = 8, 0.05, 256
_PARTS, _TELLING_PARTS = 8, 2  # of the body: how many are looked at, and how many of those count
_NEIGHBOURS, _LONGEST_GAP = 3, 30  # crops to either side in a run; frames between two of them
_WIDE = 0.08  # of the pose's size: two sides that lie so far apart are clearly apart
_FEWEST, _LEAST_AUC = 20, 0.85  # poses that face the rarer way; how well features must tell them
_CLEAR = 0.75  # the `facing` of a run's votes, from which on they leave no doubt
# A pose is swapped once it looks so much like a back, where 0 is a typical front and 1 a typical
# back. The second figure is added for a single crop, and a share of it for a longer run.
_LOOK, _LOOK_ALONE, _VOTES_WEIGHT = 0.07, 0.75, 0.3


def _long_axes(poses: Keypoints, flip_indices: Tensor) -> Tensor:
    """(N, 2) unit vectors between the two sure points of the midline that lie farthest apart."""
    middles = (poses.xy + poses.xy[:, flip_indices]) / 2
    some = evenly(np.arange(len(middles)), _SAMPLED)
    sure = poses.score[some].minimum(poses.score[some][:, flip_indices]).clamp(min=0).mean(dim=0)
    reach = torch.cdist(middles[some], middles[some]).mean(dim=0) * sure.minimum(sure[:, None])
    upper, lower = sorted(divmod(int(reach.argmax()), len(reach)))
    return F.normalize(middles[:, upper] - middles[:, lower], dim=1)


def facing(poses: Keypoints, flip_indices: Tensor) -> Tensor:
    """(N,) from -1 to 1: on which side of the body the first keypoint of each pair lies.

    The side is taken across the usual direction of the bodies' long axes, and is 0 for a body that
    is turned over 60° from it. Or else a mouse that turns round would seem to show its belly.
    """
    axes = _long_axes(poses, flip_indices)
    usual = F.normalize(axes.mean(dim=0), dim=0)
    across = poses.xy @ torch.stack([usual[1], -usual[0]])
    first = flip_indices > torch.arange(len(flip_indices))
    size = (poses.xy.amax(dim=1) - poses.xy.amin(dim=1)).amax(dim=1, keepdim=True).clamp(min=1e-6)
    gaps = (across - across[:, flip_indices]) / (_WIDE * size)
    weights = (poses.score * poses.score[:, flip_indices]).clamp(min=0).sqrt() * first
    sides = (gaps.clamp(-1, 1) * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1e-9)
    return sides * (axes @ usual > 0.5)


def _probed(features: Tensor, rare: Tensor, weights: Tensor, scenes: Tensor) -> Tensor:
    """(N,) how `rare` each looks to a ridge regression that was fitted to other scenes."""
    features = (features - features.mean(dim=0)) / features.std(dim=0).clamp(min=1e-6)
    features = features / features.shape[1] ** 0.5
    weights = weights / torch.where(rare, weights[rare].sum(), weights[~rare].sum()) / 2
    scores, ridge = torch.zeros(len(rare)), _RIDGE * torch.eye(features.shape[1])
    for fold in range(_FOLDS):
        own = weights * (scenes % _FOLDS != fold)
        centred = features - own @ features / own.sum()
        slopes = torch.linalg.solve(
            centred.T * own @ centred + ridge, (own * (2 * rare - 1)) @ centred
        )
        scores = torch.where(scenes % _FOLDS == fold, centred @ slopes, scores)
    return scores


def _along_runs(scores: Tensor, runs: Tensor) -> Tensor:
    """The mean over each score's neighbours in its run."""
    totals, counts, places = (
        torch.zeros_like(scores),
        torch.zeros_like(scores),
        torch.arange(len(runs)),
    )
    for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1):
        others = (places + step).clamp(0, len(runs) - 1)
        same = (runs[others] == runs) & (others == places + step)
        totals, counts = totals + scores[others] * same, counts + same
    return totals / counts


def runs_of(rows: np.ndarray | None, count: int) -> Tensor:
    """Numbers the runs of crops that follow one body: close in time, each box on the last one."""
    if rows is None:
        return torch.arange(count)
    low, high = np.split(rows["box"], 2, axis=1)
    overlaps = (np.minimum(high[1:], high[:-1]) > np.maximum(low[1:], low[:-1])).all(axis=1)
    gaps = np.diff(rows["frame"])
    follows = overlaps & (np.diff(rows["clip"]) == 0) & (gaps > 0) & (gaps <= _LONGEST_GAP)
    return torch.from_numpy(np.cumsum(np.append(False, ~follows)))


def body_parts(scores: Tensor, flip_indices: Tensor) -> Tensor:
    """(P, 2) the keypoints with the highest (N, K) `scores`, each with its twin or with itself."""
    pairs = torch.stack([torch.arange(len(flip_indices)), flip_indices], dim=1)
    pairs = pairs[pairs[:, 0] <= pairs[:, 1]]
    return pairs[scores.mean(dim=0)[pairs].mean(dim=1).argsort(descending=True)[:_PARTS]]


def _auc(scores: Tensor, rare: Tensor) -> float:
    """The chance that a `rare` pose has a higher score than another one."""
    return float(mannwhitneyu(scores[rare], scores[~rare])[0] / (rare.sum() * (~rare).sum()))


def swapped(
    poses: Keypoints,
    votes: Tensor,
    features: Tensor,
    flip_indices: Tensor,
    scenes: Tensor,
    runs: Tensor,
) -> Tensor:
    """(N,) the poses that face the commoner way, though they look like those that do not.

    None is, unless the features tell the two ways apart well.

    Args:
        votes: (N, V, K, 3) the x, y and weight of the model's votes for each pose.
        features: (N, P, C) what each of the `body_parts` looks like. Few of them tell a back from
            a front (on people, the neck and shoulders do), so only the best count.
    """
    sides = facing(poses, flip_indices)
    way = sides * sides.sign().sum().sign()
    rare, each_vote = way < 0, votes.flatten(0, 1)
    voted = facing(poses._replace(xy=each_vote[..., :2], score=each_vote[..., 2]), flip_indices)
    voted = voted.view(votes.shape[:2]).mean(dim=1)
    voted = _along_runs(voted * (voted @ way).sign(), runs)
    clear = (way > 0) & (voted > _CLEAR)
    if any(kind.sum() < _FEWEST or len(scenes[kind].unique()) < 3 for kind in (rare, clear)):
        return torch.zeros_like(rare)
    weights = poses.score.clamp(min=1e-3).mean(dim=1) ** 2 * sides.abs() * (rare | clear)
    parts = [_probed(part, rare, weights, scenes) for part in features.float().unbind(1)]
    best = sorted(parts, key=lambda scores: -_auc(scores, rare))[:_TELLING_PARTS]
    scores = _along_runs(torch.stack(best).mean(dim=0), runs)
    if _auc(scores, rare) < _LEAST_AUC:
        return torch.zeros_like(rare)
    front, back = scores[~rare].median(), scores[rare].median()
    look = (scores - front) / (back - front) - _VOTES_WEIGHT * voted
    seen = runs.bincount()[runs].clamp(max=2 * _NEIGHBOURS + 1)
    return (way > 0) & (look > _LOOK + _LOOK_ALONE / seen)
