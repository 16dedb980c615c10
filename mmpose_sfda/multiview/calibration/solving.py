"""Calibrates a rig from its 2D poses, from nothing or from cameras that may be wrong."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import torch

from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.multiview.calibration.adjustment import K1, K2, PRINCIPAL, moved, steps_from
from mmpose_sfda.multiview.calibration.growing import (
    ROUGH,
    Matched,
    Placed,
    Solved,
    Task,
    joined,
    matched_by_geometry,
    seeds,
    shares,
    solved,
)
from mmpose_sfda.multiview.synchronisation.clocks import Timing, synchronise

_FINE = 160  # moments in the last adjustment
_PAIRS, _ATTEMPTS = 6, 3  # of cameras that are tried as the first two
JOINED = 0.35  # of a sound camera's poses, at least this share belongs to a body
_USUAL_RATIOS = sorted({a / b for a in (25, 30, 50, 60, 120) for b in (25, 30, 50, 60, 120)})
_SHOWN = 1.5  # standard errors, from which a lens's term is real


class Attempt(NamedTuple):
    """A solved rig. Without `timings`, it is only the part that could be placed."""

    rig: Solved
    timings: list[Timing]
    anchored: bool  # whether it rests on a given calibration


def _rough(task: Task, placed: Placed, matched: Matched, steps: int = 8) -> Solved | None:
    spread = task.prior.spread.copy()
    spread[:, PRINCIPAL] = spread[:, K2] = 0
    return solved(task, placed, matched, spread, steps)


def _misfit(rig: Solved) -> float:
    """The median error in pixels, over the number of joints that were triangulated."""
    return float(np.nanmedian(rig.adjusted.errors)) / len(rig.adjusted.joints)


def _first_pairs(task: Task) -> Iterator[Solved]:
    """Rigs of two cameras, from the best links first."""
    # Neighbours in the list, which are likely to be so in the room.
    pairs = sorted(combinations(range(len(task.recorded)), 2), key=lambda pair: pair[1] - pair[0])
    links = [(pair, link) for pair in pairs[:_PAIRS] for link in task.links(*pair)]
    for pair, link in sorted(links, key=lambda each: -each[1].support)[: 2 * _ATTEMPTS]:
        tried = (_rough(task, *seed, 10) for seed in seeds(task, pair, link))
        if best := min(filter(None, tried), key=_misfit, default=None):
            yield best


def _timed(task: Task, placed: Placed, last: bool) -> tuple[Placed, list[Timing]]:
    """The placed cameras in their order, synchronised anew on the clock of the first.

    Args:
        last: Whether a clock that the poses do not bear out gives way to the task's guess.
    """
    views = sorted(placed.clocks)
    cameras = placed.cameras.take([list(placed.clocks).index(view) for view in views])
    base, start = placed.clocks[views[0]], task.guesses[views[0]][0]
    found = [placed.clocks[view].against(base) for view in views]
    found = [Clock(c.offset + start.offset * c.rate, c.rate, c.drops) for c in found]
    guesses = [list(task.guesses[view]) for view in views]
    for view, own, clock in zip(views[1:], guesses[1:], found[1:]):
        middle = np.median(task.recorded.numbers[view])
        if all(abs(clock.moments(middle) - each.moments(middle)) > task.reach / 2 for each in own):
            own.append(clock)
    fixed = [index for index, view in enumerate(views) if view in task.fixed]
    timings = synchronise(task.recorded.of(views), cameras, guesses, fixed, task.reach)
    timings = [
        timing if timing.confirmed or last or index in fixed else Timing(clock, False)
        for index, (timing, clock) in enumerate(zip(timings, found))
    ]
    return Placed(cameras, {view: each.clock for view, each in zip(views, timings)}), timings


def _grown(task: Task, rig: Solved) -> Solved:
    """The rig with as many more cameras as fit it."""
    waiting, failed = [v for v in range(len(task.recorded)) if v not in rig.placed.clocks], 0
    while failed < len(waiting):
        view = waiting.pop(0)
        larger = _rough(task, *found, 6) if (found := joined(task, rig, view)) else None
        if larger and shares(task, larger.placed)[-1] >= JOINED:
            larger = _rough(task, larger.placed, matched_by_geometry(task, larger.placed, ROUGH), 3)
        else:
            larger = None
        rig, failed = (larger, 0) if larger else (rig, failed + 1)
        waiting += [] if larger else [view]
    return rig


def _sound_part(task: Task) -> Placed | None:
    """Those of the prior's cameras that agree with each other as they stand."""
    cameras = task.prior.cameras
    timings = synchronise(task.recorded, cameras, task.guesses, task.fixed, task.reach)
    placed = Placed(cameras, {view: each.clock for view, each in enumerate(timings)})
    while len(placed.clocks) > 1:
        if (own := shares(task, placed)).min() >= max(JOINED, 0.6 * np.median(own)):
            return placed
        kept = np.delete(np.arange(len(own)), own.argmin()).tolist()
        clocks = list(placed.clocks.items())
        placed = Placed(placed.cameras.take(kept), dict(clocks[index] for index in kept))
    return None


def _polished(task: Task, rig: Solved) -> tuple[Solved, list[Timing]] | None:
    """Synchronise and adjust in turn. A lens's finer terms stay only if the footage shows them."""
    spread, placed = task.prior.spread.copy(), rig.placed
    for turn in range(2):
        placed, timings = _timed(task, placed, bool(turn))
        matched = matched_by_geometry(task, placed, _FINE if turn else 2 * ROUGH)
        if not (found := solved(task, placed, matched, spread, 12)):
            return None
        rig, placed = found, found.placed
    for terms in (np.r_[PRINCIPAL], np.r_[K2], np.r_[K1]):
        steps = steps_from(task.prior, placed.cameras, rig.adjusted.size)
        variances = np.einsum("vuvu->vu", rig.adjusted.covariance)
        shown = np.mean(steps[:, terms] ** 2 / (variances[:, terms] + 1e-30), axis=1)
        if len(terms) > 1:  # the principal points stand or fall together, as each bends the world
            shown[:] = shown.mean()
        unseen = np.zeros(spread.shape, bool)
        unseen[:, terms] = (shown < _SHOWN**2)[:, None] & (spread[:, terms] > 0)
        unseen[:, K1] &= spread[:, K2] == 0
        if unseen.any():
            spread[unseen] = 0
            cameras = moved(placed.cameras.to(torch.float64), -steps * unseen, 1).to(torch.float32)
            if not (found := solved(task, placed._replace(cameras=cameras), matched, spread, 6)):
                return None
            rig, placed = found, found.placed
    return rig, timings


def _at_other_rates(task: Task) -> Iterator[Task]:
    """The task with frame rates that are guessed from the takes' lengths, if those suggest any."""
    guesses, spans = list(task.guesses), [np.ptp(own) + 1 for own in task.recorded.numbers]
    for view, own in enumerate(guesses):
        rate = min(_USUAL_RATIOS, key=lambda each: abs(np.log(each * spans[0] / spans[view])))
        if view not in task.fixed and own[0].rate == 1 and rate != 1:
            guesses[view] = [Clock(0, rate), *own]
    if guesses != list(task.guesses):
        yield replace(task, guesses=guesses)


def attempts(task: Task, mending: bool) -> Iterator[Attempt]:
    """Ways to calibrate the rig, the likeliest first. Each is in a world of any place and scale.

    Args:
        mending: Whether to begin with the prior's cameras. Those that agree with no other are
            placed anew.
    """

    def beginnings() -> Iterator[tuple[Task, Solved, bool]]:
        if mending and (sound := _sound_part(task)):
            anchored = replace(task, prior=task.prior.anchored(list(sound.clocks)))
            if rig := _rough(anchored, sound, matched_by_geometry(task, sound, ROUGH)):
                yield anchored, rig, True
        for each in (task, *_at_other_rates(task)):
            yield from ((each, rig, False) for rig in islice(_first_pairs(each), _ATTEMPTS))

    for own, part, anchored in beginnings():
        rig = _grown(own, part)
        whole = len(rig.placed.clocks) == len(task.recorded) and _polished(own, rig)
        yield Attempt(*(whole or (rig, [])), anchored)
