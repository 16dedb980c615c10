"""Fits one camera's clock: a wide search for its offset and rate, then a path through the take."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import label, uniform_filter1d
from scipy.optimize import minimize

from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.multiview.synchronisation.agreement import Agreement, interpolated

STRETCH = 300  # frames that one search compares
BAND = 8  # moments to either side of a clock, within which a path is sought
FRAMES = 120  # that stand for the whole take
CHANGE = 2.0  # the summed cost that a drop or a drift must save
_SEARCHED_FRAMES, _MOST_SEARCHES, _GROWTH = 24, 6, 6
_RATES = np.exp(np.arange(-290, 291) * 0.005).tolist()  # from under a quarter to over four times
_LOST, _FEWEST_LOST = 0.3, 6  # so many frames in a row that cost so much more are off the path
_VALLEY = 0.12  # and so are those that cost less than this under their other moments
_UNSEEN = 0.05  # what an unseen moment costs, above its frame's best


def search(
    agreement: Agreement,
    first: float,
    last: float,
    start: Clock,
    reach: int,
    rates: Sequence[float] = _RATES,
) -> list[Clock]:
    """The steady clocks that best fit the frames from `first` to `last`.

    Returns:
        The best within `reach` moments of `start` and at its rate; then any at another rate that
        is clearly better. Nothing if there is nobody to compare.
    """
    frames = agreement.sight.recorded.busy(agreement.view, _SEARCHED_FRAMES, first, last)
    if not len(frames):
        return []
    early, late = start.moments(frames[[0, -1]]).astype(int)
    shared = agreement.moments
    moments = np.arange(max(early - reach, shared.start), min(late + reach, shared.stop))
    if not len(moments):
        return []
    costs = np.ma.masked_invalid(agreement.costs(frames, np.tile(moments, (len(frames), 1))))
    gains = (np.ma.median(costs, axis=1)[:, None] - costs).filled(0)

    def best(rate: float) -> tuple[float, Clock]:
        steps = ((frames - frames[0]) / rate).round().astype(int)
        places = np.arange(len(moments)) + (steps[-1] - steps)[:, None]
        votes = np.bincount(places.ravel(), gains.ravel())
        moment = moments[0] + votes.argmax() - steps[-1]
        return votes.max(), Clock(float(frames[0] - moment * rate), rate)

    usual, other = best(start.rate), max(map(best, [start.rate, *rates]), key=lambda each: each[0])
    return [usual[1], other[1]] if other[0] > 1.15 * usual[0] else [usual[1]]


def _path(costs: np.ndarray, drifts: np.ndarray) -> tuple[int, np.ndarray]:
    """The cheapest way down (F, M) `costs`, by Viterbi's algorithm, if each jump costs `CHANGE`.

    Args:
        drifts: (D, F) the columns by which a path may drift for free. The first is all zeros.

    Returns:
        The drift's index, and (F,) the path's columns without the drift.
    """
    rows, width = costs.shape
    columns = (np.arange(width) + drifts.T[..., None]).clip(0, width - 1)
    sheared = costs[np.arange(rows)[:, None, None], columns]
    totals = np.empty_like(sheared)
    totals[0] = sheared[0] + CHANGE * (np.arange(len(drifts)) > 0)[:, None]
    for row in range(1, rows):
        before = totals[row - 1]
        totals[row] = sheared[row] + np.minimum(before, before.min(axis=1, keepdims=True) + CHANGE)
    drift, column = divmod(int(totals[-1].argmin()), width)
    path = np.empty(rows, int)
    for row in reversed(range(rows)):
        if (own := totals[row, drift])[column] > own.min() + CHANGE:
            column = int(own.argmin())
        path[row] = column
    return drift, path


def _fitted(frames: np.ndarray, line: Clock, costs: np.ndarray, first: np.ndarray) -> Clock:
    """The clock of the best path through (F, M) `costs`, whose column 0 is the moment `first`."""
    along = (frames - frames.mean()) / max(1, np.ptp(frames))
    most = min(2 * BAND, int(np.ptp(frames) / line.rate / 10))
    drifts = np.array(sorted(range(-most, most + 1), key=abs))
    drift, path = _path(costs, (drifts[:, None] * along).round().astype(int))
    starts = np.flatnonzero(np.diff(path)) + 1
    parts = np.searchsorted(starts, np.arange(len(frames)), "right")
    on_line = line.moments(frames) - first
    on_line -= on_line.mean().round()
    costs_at = interpolated(costs)

    def cost(values: np.ndarray, drifting: bool) -> float:
        return costs_at(on_line + values[1:][parts] + drifting * values[0] * along).sum()

    guess = np.r_[drifts[drift], path[np.r_[0, starts]]].astype(float)
    near, options = np.c_[guess - 1.5, guess + 1.5], dict(eps=0.02, maxiter=10)
    steady, free = (
        minimize(cost, guess, (drifting,), "L-BFGS-B", bounds=near, options=options)
        for drifting in (False, True)
    )
    drifting = free.fun < steady.fun - CHANGE * (line.rate == 1)
    slope, *shifts = free.x if drifting else [0, *steady.x[1:]]
    moments = first + on_line + slope * along + np.array(shifts)[parts]
    rate = 1 / (1 / line.rate + slope / max(1, np.ptp(frames))) if drifting else line.rate
    counts = np.diff(np.round((np.array(shifts) - shifts[0]) * rate)).astype(int)
    drops = tuple((int(frames[n]), int(count)) for n, count in zip(starts, counts) if count)
    offset = np.mean(Clock(0, rate, drops).moments(frames) - moments) * rate
    return Clock(float(offset), float(rate), drops)


def _lost(frames: np.ndarray, on_path: np.ndarray, typical: np.ndarray) -> list[np.ndarray]:
    """The runs of `frames` in which the path is no clear valley, the longest first."""
    costs, depths = (uniform_filter1d(each, _FEWEST_LOST) for each in (on_path, typical - on_path))
    runs, count = label((costs > np.quantile(costs, 0.25) + _LOST) | (depths < _VALLEY))
    found = sorted((frames[runs == run + 1] for run in range(count)), key=len, reverse=True)
    return [run for run in found if len(run) >= 2 * _FEWEST_LOST]


def _followed(agreement: Agreement, frames: np.ndarray, line: Clock, reach: int) -> Clock:
    """The clock near a steady `line`. Where its path is lost, a search looks farther off."""
    nearest, clock = line.moments(frames).round().astype(int), line
    table: dict[int, np.ndarray] = {}
    shifts, searched = list(range(-BAND, BAND + 1)), list[int]()
    while shifts:
        table.update(zip(shifts, agreement.costs(frames, nearest[:, None] + shifts).T))
        known = np.array(list(table.values())).T
        if (seen := np.isfinite(known).any(axis=1)).sum() < _FEWEST_LOST:
            return line
        known, least = known[seen], min(table)
        costs = np.tile(np.nanmax(known, axis=1, keepdims=True), max(table) - least + 1)
        neutral = np.nanmin(known, axis=1, keepdims=True) + _UNSEEN
        costs[:, np.array(list(table)) - least] = np.where(np.isnan(known), neutral, known)
        clock = _fitted(frames[seen], line, costs, nearest[seen] + least)
        columns = clock.moments(frames[seen]) - nearest[seen] - least
        runs = _lost(frames[seen], interpolated(costs)(columns), np.nanmean(known, axis=1))
        if clock.drops:  # a part may lie still farther off
            parts = np.split(frames, np.searchsorted(frames, [at for at, _ in clock.drops]))
            runs += [part for part in parts if len(part) >= _FEWEST_LOST]
        shifts = []
        while runs and not shifts and len(searched) < _MOST_SEARCHES * bool(reach):
            middle = int(np.median(run := runs.pop(0)))
            if any(run[0] <= each <= run[-1] for each in searched):
                continue
            searched.append(middle)
            ends = max(run[0], middle - STRETCH / 2), min(run[-1], middle + STRETCH / 2)
            found = search(agreement, *ends, clock, reach, rates=()) or [clock]
            shift = round(float(found[0].moments(middle) - line.moments(middle)))
            if not {shift - 2, shift + 2} <= table.keys():
                shifts = [n for n in range(shift - BAND, shift + BAND + 1) if n not in table]
    return clock


def located(agreement: Agreement, frames: np.ndarray, clock: Clock) -> Clock:
    """`clock`, with each drop moved from one of the sampled `frames` to its very frame."""
    drops = list(clock.drops)
    for index, (frame, count) in enumerate(clock.drops):
        others = replace(clock, drops=(*drops[:index], *drops[index + 1 :]))
        near = frames
        while True:
            place = np.searchsorted(near, frame)
            first, last = near[max(0, place - 3)], near[min(len(near) - 1, place + 2)]
            closer = agreement.sight.recorded.busy(agreement.view, _SEARCHED_FRAMES, first, last)
            if len(closer) < 2:
                break
            before, after = (agreement.along(closer, others, n / clock.rate) for n in (0, count))
            saved = np.nan_to_num(before - after)[::-1].cumsum()[::-1]
            frame, near = int(closer[saved.argmax()]), closer
            if len(closer) < _SEARCHED_FRAMES or last - first <= _SEARCHED_FRAMES:
                break
        drops[index] = frame, count
    ordered = all(a[0] < b[0] for a, b in pairwise(drops))
    return replace(clock, drops=tuple(drops)) if ordered else clock


def follow(agreement: Agreement, line: Clock, middle: float, reach: int) -> Clock:
    """The clock over the whole take, from a steady `line` that fits round the frame `middle`.

    The span grows step by step, so that the rate is always known well enough for the next.
    """
    numbers, half = agreement.sight.recorded.numbers[agreement.view], STRETCH * 2
    while True:
        whole = middle - half <= numbers[0] and numbers[-1] <= middle + half
        frames = agreement.sight.recorded.busy(agreement.view, FRAMES, middle - half, middle + half)
        clock = _followed(agreement, frames, line, reach * whole) if len(frames) else line
        if whole:
            return located(agreement, frames, clock)
        line = Clock(float(middle - clock.moments(middle) * clock.rate), clock.rate)
        half *= _GROWTH
