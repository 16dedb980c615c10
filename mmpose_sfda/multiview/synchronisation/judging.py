"""Decides between clocks. A chance gain, or one that hides a flaw of the calibration, is none."""

import functools
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np

from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.multiview.synchronisation.agreement import Agreement
from mmpose_sfda.multiview.synchronisation.fitting import CHANGE, FRAMES

FEWEST_FRAMES = 10  # also the number of blocks of neighbouring frames, whose errors are alike
_AGREEING = np.log(0.05)  # the cost of the better frames, in cameras that see the same
_CLEARLY, _SURE = 0.005, 2.5  # a real gain: its mean, and that in standard errors
_DISTINCT, _FAR = 0.1, (6, 16, 48)  # a true clock gains so much over one that is so far off
_PLAIN = 0.7  # a gain that no change of partner gives: half the error
_BY_LIMBS = 0.25  # of a gain, the share that must remain if only the limbs are compared


def _is_real(gains: np.ndarray, least: float = _CLEARLY) -> bool:
    """Whether the mean of some frames' `gains` is over `least`, and no chance."""
    if len(gains) < FEWEST_FRAMES:
        return False
    blocks = np.array([each.mean() for each in np.array_split(gains, FEWEST_FRAMES)])
    return blocks.mean() > max(least, _SURE * blocks.std(ddof=1) / FEWEST_FRAMES**0.5)


class Judge:
    """Compares clocks for one camera, on a sample of its frames from `first` to `last`."""

    def __init__(self, agreement: Agreement, first: float = 0, last: float = np.inf) -> None:
        self.agreement = agreement
        self.frames = agreement.sight.recorded.busy(agreement.view, FRAMES, first, last)
        self._costs = functools.cache(functools.partial(agreement.along, self.frames))

    def _gains(self, clock: Clock, other: Clock) -> np.ndarray:
        gains = self._costs(other) - self._costs(clock)
        return gains[np.isfinite(gains)]

    def agrees(self, clock: Clock) -> bool:
        """Whether the camera sees what its partners see, at least in its better frames."""
        if len(self.frames) < FEWEST_FRAMES:
            return False
        seen = self._costs(clock)[np.isfinite(self._costs(clock))]
        return len(seen) >= FEWEST_FRAMES and np.quantile(seen, 0.25) < _AGREEING

    def stands_out(self, clock: Clock) -> bool:
        """Whether it agrees, and clearly better than if it were set forward or back."""
        if not self.agrees(clock):
            return False
        moments = clock.moments(self.frames).round().astype(int)
        for far in _FAR:
            costs = self.agreement.costs(self.frames, moments[:, None] + [-far, 0, far]).T
            sides = [side[np.isfinite(side)] for side in costs[::2] - costs[1]]
            real = [_is_real(side, _DISTINCT) for side in sides]
            # One side of a short stretch may run off the take, and needs only point the right way.
            rising = all(
                2 * len(side) >= FEWEST_FRAMES and side.mean() > _DISTINCT / 2 for side in sides
            )
            if all(real) or (any(real) and rising):
                return True
        return False

    def follows_motion(self, clock: Clock, other: Clock) -> bool:
        """Whether most frames that gain by `clock` over `other` fit at their very moment.

        Somebody who stands still fits every moment at which the partners see them. A wrong clock
        can gain by that, while they are hidden from the partners at the right moment.
        """
        moved = np.abs(clock.moments(self.frames) - other.moments(self.frames)) > 1.5
        if not moved.any():
            return True
        gains = self._costs(other) - self._costs(clock)
        # Another rate or repeated frames can heap many frames on a few lucky moments, so all count.
        if clock.rate == other.rate and all(count > 0 for _, count in clock.drops):
            moved &= ~(gains <= _DISTINCT)
        frames, gains = self.frames[moved], gains[moved]
        if not len(frames):
            return False
        # At a high frame rate, bodies need more frames to move.
        far = _FAR[1] if np.mean(gains > _PLAIN) > 0.5 else _FAR[0]
        moments = clock.moments(frames).round().astype(int)
        before, own, after = self.agreement.costs(frames, moments[:, None] + [-far, 0, far]).T
        depths = np.fmin(before, after) - own
        return bool(np.sum(depths > _DISTINCT) > np.sum(depths <= _DISTINCT))

    def lead(self, clock: Clock, other: Clock) -> float:
        """The cost that `clock` saves, less the price of each drop or rate that it adds."""
        changes = [len(each.drops) + (each.rate != 1) for each in (clock, other)]
        return float(self._gains(clock, other).sum()) - CHANGE * (changes[0] - changes[1])

    def beats(self, clock: Clock, other: Clock) -> bool:
        """Whether `clock` is so much better that `other` must be wrong."""
        if len(gains := self._gains(clock, other)) < FEWEST_FRAMES:
            return self.agrees(clock) and not self.agrees(other)
        # A drop gains only in a part of the take, and so does any change if bodies mostly rest.
        if not _is_real(gains) and min(gains.sum(), self.lead(clock, other) + CHANGE) < CHANGE:
            return False
        moved = np.abs(clock.moments(self.frames) - other.moments(self.frames)) / _FAR[1]
        # A true clock is a deep valley, so one that is far from it loses much.
        if gains.mean() < _DISTINCT * np.mean(moved.clip(max=1)):
            return False
        if self.agrees(other) and not self.follows_motion(clock, other):
            return False
        limbs = functools.partial(replace(self.agreement, place=0).along, self.frames)
        return np.nansum(limbs(other) - limbs(clock)) > _BY_LIMBS * gains.sum()

    def simplest(self, clock: Clock) -> Clock:
        """`clock` with a rate such as 5/6 and a whole offset, unless that is clearly worse."""
        rate, middle = float(Fraction(clock.rate).limit_denominator(12)), np.median(self.frames)
        offset = clock.offset + float(clock.moments(middle)) * (clock.rate - rate)
        options = [(round(offset), rate), (round(offset, 2), rate)]
        plain = (replace(clock, offset=offset, rate=rate) for offset, rate in options)
        fine = replace(clock, offset=round(clock.offset, 2), rate=round(clock.rate, 7))
        return next((each for each in plain if not self._is_worse(each, clock)), fine)

    def _is_worse(self, clock: Clock, best: Clock) -> bool:
        gains = self._gains(best, clock)
        return _is_real(gains) or gains.sum() > CHANGE / 2


def borne_out(agreement: Agreement, clock: Clock) -> Clock:
    """`clock` with only those drops after which its frames stand out, and beat those before."""
    if not clock.drops:
        return clock
    ends = [0, *(frame for frame, _ in clock.drops), np.inf]
    judges = [Judge(agreement, first, stop - 1) for first, stop in pairwise(ends)]
    lost = np.cumsum([0, *(count for _, count in clock.drops)]).tolist()
    lines = [Clock(clock.offset - count, clock.rate) for count in lost]
    kept = [part for part, judge in enumerate(judges) if judge.stands_out(lines[part])]

    def holds(part: int, other: int) -> bool:
        pair = lines[part], lines[other]
        return judges[part].beats(*pair) and judges[part].follows_motion(*pair)

    for a, b in pairwise(kept := kept or [0]):
        if a in kept and lost[a] != lost[b]:
            # If neither holds, the shorter part gives way.
            parts = sorted((a, b), key=lambda part: len(judges[part].frames))
            if weak := [part for part in parts if not holds(part, a + b - part)]:
                kept = [part for part in kept if part != weak[0]]
    drops = ((int(ends[b]), lost[b] - lost[a]) for a, b in pairwise(kept) if lost[a] != lost[b])
    return replace(lines[kept[0]], drops=tuple(drops))
