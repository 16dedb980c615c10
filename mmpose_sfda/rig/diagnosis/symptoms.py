"""Judges each camera by the evidence. It knows no cause: any fault that shows there fails.

The tests over time are cumulative sums (Page's CUSUM). A frame adds by how much it is over the
limit, or takes away by how much it is under, and the test fails if some run of frames adds up to
enough. So a large fault fails even if it is brief, and a small one if it lasts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mmpose_sfda.multiview.bodies import make_a_body
from mmpose_sfda.rig.diagnosis.evidence import LAGS, Evidence
from mmpose_sfda.skeletons.names import canonical, is_human


class Limits(NamedTuple):
    """What a sound camera's residuals stay under, as shares of the body's size."""

    shift: float  # the part of a body's that points one way
    warp: float  # the part that varies smoothly over the image
    lag: float  # the size below which it is no matter if they shrink at another time
    jitter: float  # from frame to frame, if another camera has far less
    scatter: float  # a body's median
    keypoint: float  # one limb joint's median


# The views of a person agree closely. Fur, a tail or a carapace offers no such exact places.
_PEOPLE = Limits(0.011, 0.009, 0.006, 0.02, 0.02, 0.038)
_OTHERS = Limits(0.016, 0.032, 0.012, 0.05, 0.04, torch.inf)
_FEWEST_PIXELS = Limits(2, 2, 1, 4, 3, 5)  # no limit is finer than this
# By the number of cameras. Two show only a part of an error, and four or more outvote it.
_TOLERANCE = {2: 0.75, 3: 1.0, 4: 1.25}

_ENOUGH, _FEWEST_FRAMES = 0.045, 4  # the sum that fails, as a share of the frames and at least
_A_FRAME = -2, 1  # the most that one frame takes away, and adds
_LACKING = 0.4  # the share of frames in which a camera may have no match, or no pose
_FEWEST_BODIES = 12  # to tell a pattern from chance
_CHANCE_GAIN, _CLEAR_GAIN = 0.04, 0.2  # in a keypoint's log-likelihood
_MOST_WARP = 3  # limits, that one keypoint's residual counts as
_MORE_JITTER = 1.7  # times a typical camera's
_WAYS = torch.view_as_real(torch.exp(2j * torch.pi * torch.arange(8) / 8))
_LIMB_JOINTS = "shoulder", "elbow", "wrist", "hip", "knee", "ankle"
_THROUGHOUT = slice(None)


class Symptom(NamedTuple):
    """The outcome of one test of one camera."""

    view: int
    test: str  # "unseen", "unmatched", "absent", "sides" or one of `Limits`
    severity: float  # over 1 if it fails
    span: slice  # of the sample's frames
    what: str  # follows the camera's name in a message


def _worst_run(excess: Tensor) -> tuple[float, slice, int]:
    """Of (F, C) values, the run of rows with the largest sum: its severity, rows and column."""
    sums = torch.cat([torch.zeros_like(excess[:1]), excess.nan_to_num(0).cumsum(dim=0)])
    lowest, starts = sums.cummin(dim=0)
    stop, column = divmod(int((sums - lowest).argmax()), sums.shape[1])
    enough = max(_ENOUGH * len(excess), min(_FEWEST_FRAMES, len(excess) / 2))
    return float((sums - lowest).max()) / enough, slice(int(starts[stop, column]), stop), column


def _smooth_part(places: Tensor, residuals: Tensor, weights: Tensor) -> Tensor:
    """(M,) how much of (M, 2) residuals a shift, zoom, turn and bend of the image explain."""
    xy = places.double() - 0.5
    terms = torch.cat([torch.ones_like(xy[:, :1]), xy, xy * xy.square().sum(1, keepdim=True)], 1)
    weighted = terms.T * weights
    normal = weighted @ terms + 1e-6 * torch.eye(5)
    return (terms @ torch.linalg.solve(normal, weighted @ residuals.double())).norm(dim=-1).float()


def _region_name(places: Tensor) -> str:
    across, down = (places.median(dim=0).values * 3).clamp(0, 2).int().tolist()
    words = ("top", "", "bottom")[down], ("left", "", "right")[across]
    return " ".join(filter(None, words)) or "middle"


class _Residuals:
    """One camera's residuals, of the (N,) bodies of which it shows enough, and their tests."""

    def __init__(self, evidence: Evidence, view: int, keypoints: Sequence[str]) -> None:
        self.evidence, self.view, self.keypoints = evidence, view, keypoints
        shown = evidence.residuals[:, view, :, 0].isfinite().sum(dim=1).float()
        self.rows = make_a_body(shown, len(keypoints))
        self.frames, self.pixel = evidence.frames[self.rows], evidence.pixel[self.rows, view, None]
        self.vectors = evidence.residuals[self.rows, view]
        self.lengths = self.vectors.norm(dim=-1)
        self.count, views = evidence.matched.shape
        # The bodies of a frame share its say. One that is half hidden has a quarter of another's.
        shown = shown[self.rows]
        weights = (shown / shown.quantile(0.75)).clamp(max=1) ** 2 if len(shown) else shown
        totals = torch.zeros(self.count).index_add(0, self.frames, weights)
        self.weights = (weights / totals[self.frames].clamp(min=1))[:, None]
        usual, tolerance = _PEOPLE if is_human(keypoints) else _OTHERS, _TOLERANCE[min(views, 4)]
        self.limits = {
            test: (pixels * self.pixel).clamp(min=tolerance * share)
            for test, share, pixels in zip(Limits._fields, usual, _FEWEST_PIXELS)
        }

    def _over_time(self, excess: Tensor) -> tuple[float, slice, int]:
        excess = excess.clamp(*_A_FRAME).nan_to_num(0) * self.weights
        by_frame = torch.zeros(self.count, excess.shape[1]).index_add(0, self.frames, excess)
        return _worst_run(by_frame)

    def _off(self, chosen: Tensor | slice) -> str:
        """In words: the residuals in some frames, or where a mask for (N, K) is true."""
        if isinstance(chosen, slice):
            chosen = ((self.frames >= chosen.start) & (self.frames < chosen.stop))[:, None]
        shares = self.lengths.where(chosen, torch.nan)
        return (
            f"{(shares / self.pixel).nanmedian():.1f} px ({shares.nanmedian():.1%} of a body) "
            "from where the other cameras put them"
        )

    def shift(self) -> Symptom:
        sideways = self.vectors.nanquantile(0.5, dim=1) @ _WAYS.T
        severity, span, _ = self._over_time(sideways / self.limits["shift"] - 1)
        what = f"has keypoints to one side, {self._off(span)}"
        return Symptom(self.view, "shift", severity, span, what)

    def warp(self) -> Symptom:
        known, places = self.lengths.isfinite(), self.evidence.places[self.rows, self.view]
        scale = torch.maximum(self.limits["warp"], self.lengths / _MOST_WARP)[..., None]
        weights = self.weights.expand_as(known)[known]
        warp = _smooth_part(places[known], (self.vectors / scale)[known], weights)
        worst = known.masked_scatter(known, warp >= warp.quantile(0.8))
        what = f"has keypoints in the {_region_name(places[worst])} of its image {self._off(worst)}"
        return Symptom(self.view, "warp", float(warp.square().mean().sqrt()), _THROUGHOUT, what)

    def _gain(self, others: Tensor) -> Tensor:
        """(N, L) how much likelier (N, L, K) other residuals are, if errors are Cauchy's."""
        noise = self.limits["lag"].clamp(min=self.lengths.nanmedian())[..., None]
        own, other = ((each / noise).square().log1p() for each in (self.lengths[:, None], others))
        return (own - other).nanmean(dim=-1)

    def sides(self) -> Symptom:
        """A body seen from its side hides a swap, so the medians of the other tests can miss it."""
        gain = self._gain(self.evidence.swapped[self.rows, self.view, None]).nanmean()
        what = "agrees better with the others if its left and right are swapped"
        return Symptom(self.view, "sides", float(gain) / _CLEAR_GAIN, _THROUGHOUT, what)

    def lag(self) -> Symptom:
        gain = self._gain(self.evidence.lagged[self.rows, self.view])
        severity, span, column = self._over_time((gain - _CHANCE_GAIN) / _CLEAR_GAIN)
        # Poses that turn poor also seem better at an earlier time, for as long as the lag is.
        patience = 1.7 + abs(LAGS[column]) / 6
        what = f"agrees better with the others if read {'later' if LAGS[column] > 0 else 'earlier'}"
        return Symptom(self.view, "lag", severity / patience, span, what)

    def jitter(self) -> Symptom:
        shares = self.evidence.jitter.transpose(0, 1).flatten(1).nanmedian(dim=1).values
        both = torch.stack([shares, shares / self.evidence.pixel.median(dim=0).values])
        ratios = both[:, self.view] / both.nanmedian(dim=1).values / _MORE_JITTER
        # Fast movement also shows as jitter, but the other cameras agree with it.
        own = torch.minimum(shares[self.view], 4 * self.lengths.nanmedian())
        severity = torch.minimum(own / self.limits["jitter"].median(), ratios.min())
        what = f"has keypoints that jitter by {both[1, self.view]:.1f} px, far more than another's"
        return Symptom(self.view, "jitter", float(severity), _THROUGHOUT, what)

    def scatter(self) -> Symptom:
        middle = self.lengths.nanmedian(dim=1, keepdim=True).values
        severity, span, _ = self._over_time(middle / self.limits["scatter"] - 1)
        return Symptom(self.view, "scatter", severity, span, f"has keypoints {self._off(span)}")

    def keypoint(self) -> Symptom:
        limbs = torch.tensor([canonical(name).endswith(_LIMB_JOINTS) for name in self.keypoints])
        often = self.lengths.isfinite().sum(dim=0) >= max(_FEWEST_BODIES, len(self.frames) / 4)
        ratios = (self.lengths / self.limits["keypoint"]).nanmedian(dim=0).values
        severity, worst = ratios.where(limbs & often, 0).max(dim=0)
        what = (
            f"has {self.keypoints[worst]} keypoints {self._off(torch.arange(len(limbs)) == worst)}"
        )
        return Symptom(self.view, "keypoint", float(severity), _THROUGHOUT, what)


def examine(evidence: Evidence, keypoints: Sequence[str]) -> Iterator[Symptom]:
    """The outcome of every test of every camera, the plainest tests first."""
    for view in range(evidence.matched.shape[1]):
        for test, flags, what in [
            ("unmatched", evidence.matched, "agrees with no other camera"),
            ("absent", evidence.present, "has no confident 2D pose of a body that is in its view"),
        ]:
            severity, span, _ = _worst_run(1 - flags[:, view, None] - _LACKING)
            share = 1 - float(flags[span, view].nanmean())
            yield Symptom(view, test, severity, span, f"{what} {share:.0%} of the time")
        own = _Residuals(evidence, view, keypoints)
        if len(own.frames) >= _FEWEST_BODIES:
            yield from (getattr(own, test)() for test in ("sides", *Limits._fields))
        elif len(own.frames) >= min(_FEWEST_FRAMES, own.count / 2):
            yield from (own.shift(), own.scatter())
        else:  # what cannot be checked does not pass
            what = "has next to no confident 2D pose of a body that another camera sees"
            yield Symptom(view, "unseen", 1 / _ENOUGH, _THROUGHOUT, what)
