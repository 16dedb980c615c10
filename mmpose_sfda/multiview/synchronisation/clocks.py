"""Synchronises a calibrated rig, one camera after another."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.multiview.recorded import Recorded
from mmpose_sfda.multiview.synchronisation.agreement import Agreement, Sight
from mmpose_sfda.multiview.synchronisation.fitting import (
    BAND,
    STRETCH,
    follow,
    located,
    search,
)
from mmpose_sfda.multiview.synchronisation.judging import FEWEST_FRAMES, Judge, borne_out

REACH = 600  # moments to either side of a guess, by default
_PARTNERS = 3


class Timing(NamedTuple):
    """A camera's clock, and whether its poses bear that out.

    They cannot if nobody moves, if the camera shares no view, or if its calibration is wrong.
    """

    clock: Clock
    confirmed: bool


def _timing(agreement: Agreement, guesses: Sequence[Clock], reach: int) -> Timing | None:
    """The first of `guesses` that fits, or else a clock that fits clearly better.

    Returns:
        None if the camera agrees with its partners under no clock.
    """
    if len((judge := Judge(agreement)).frames) < FEWEST_FRAMES:
        return None
    first, last = agreement.sight.recorded.liveliest(agreement.view, STRETCH)
    middle, best, searched = (first + last) / 2, None, list[Clock]()
    for guess in guesses:
        if any(abs(guess.moments(middle) - done.moments(middle)) < reach / 2 for done in searched):
            continue
        searched.append(guess)
        for line in search(agreement, first, last, guess, reach):
            if best and judge.lead(line, best) < 0:
                continue
            clock = borne_out(agreement, follow(agreement, line, middle, reach))
            if (not best or judge.lead(clock, best) > 0) and judge.stands_out(clock):
                best = clock
    fitting = [guess for guess in guesses if judge.agrees(guess)]
    for guess in guesses if best else fitting:
        if not any(judge.beats(each, guess) for each in ([best] if best else fitting)):
            return (
                Timing(guess, bool(best) and judge.stands_out(guess)) if guess in fitting else None
            )
    return Timing(judge.simplest(best), True) if best else None


def _by_nearest(sight: Sight, view: int, clocks: dict[int, Clock]) -> Agreement:
    """Compares a camera with the nearest few of those that have `clocks`."""
    apart = np.linalg.norm(sight.positions - sight.positions[view], axis=-1).tolist()
    nearest = sorted(clocks, key=apart.__getitem__)[:_PARTNERS]
    return Agreement(sight, view, {each: clocks[each] for each in nearest})


def _in_turn(
    sight: Sight,
    guesses: Sequence[Sequence[Clock]],
    fixed: Collection[int],
    reach: int,
) -> list[Timing]:
    """Time each camera by the nearest of those that are timed already."""
    timings = [Timing(own[0], False) for own in guesses]
    group = sorted({0, *fixed})
    waiting = [view for view in range(len(timings)) if view not in group]
    tried: dict[int, set[int]] = {view: set() for view in waiting}

    def settle(view: int, others: Iterable[int]) -> bool:
        agreement = _by_nearest(sight, view, {each: timings[each].clock for each in others})
        tried[view].update(agreement.partners)
        timing = _timing(agreement, guesses[view], reach)
        timings[view] = timing or timings[view]
        return timing is not None

    while waiting:
        view = min(waiting, key=lambda each: (set(group) <= tried[each], len(tried[each])))
        if set(group) <= tried[view] or len(tried[view]) >= 2 * _PARTNERS:
            group = [waiting.pop(0)]  # the rest agree with none of these, but may with each other
        elif settle(view, set(group) - tried[view]):
            group.append(view)
            waiting.remove(view)
            if len(group) == 3 and group[1] not in fixed:  # it was timed by one camera alone
                settle(group[1], group[::2])
    return timings


def _lost_by_first(timings: Sequence[Timing]) -> tuple[tuple[int, int], ...]:
    """The frames that most other cameras seem to repeat: the first has dropped them."""
    clocks = [timing.clock for timing in timings[1:] if timing.confirmed]
    repeats = sorted(
        (float(clock.moments(frame - 1) + 1 + count / clock.rate / 2), -count / clock.rate)
        for clock in clocks
        for frame, count in clock.drops
        if count < 0
    )
    if not repeats:
        return ()
    table = np.array(repeats)
    groups = np.split(table, np.flatnonzero(np.diff(table[:, 0]) > 3 * BAND) + 1)
    usual = [np.median(each, axis=0) for each in groups if 2 * len(each) > len(clocks)]
    return tuple((int(timings[0].clock.nearest(at)), round(count)) for at, count in usual)


def synchronise(
    recorded: Recorded,
    cameras: Camera,
    guesses: Sequence[Sequence[Clock]],
    fixed: Collection[int] = (),
    reach: int = REACH,
) -> list[Timing]:
    """Each camera's clock, such that its 2D poses lie on the epipolar lines of the others'.

    The first camera's clock is the rig's. A guess stands unless the poses clearly contradict it,
    so a rig in step is left as it is.

    Args:
        guesses: For each camera, one or more clocks that it may have, the likeliest first.
        fixed: The cameras that keep their first guess.
        reach: How many moments to either side of a guess are searched.

    Example:
        >>> timings = synchronise(recorded, rig.cameras, [[Clock()]] * 3)
        >>> [timing.clock.offset for timing in timings]
        [0, 12, -3.5]
    """
    timings = _in_turn(sight := Sight(recorded, cameras), guesses, fixed, reach)
    if not fixed and (lost := _lost_by_first(timings)):
        first = replace(timings[0].clock, drops=tuple(sorted([*timings[0].clock.drops, *lost])))
        timings = _in_turn(sight, [[first], *guesses[1:]], fixed, reach)
        others = [(view, each.clock) for view, each in enumerate(timings) if each.confirmed]
        if not others:
            return [Timing(own[0], False) for own in guesses]
        # The others have no frames to say where in their gap it lies.
        agreement = Agreement(sight, 0, dict(others[:_PARTNERS]))
        timings[0] = Timing(located(agreement, recorded.numbers[0][::4], first), False)
    clocks = dict(enumerate(timing.clock for timing in timings))
    for view in sorted({0, *fixed}):
        judge = Judge(_by_nearest(sight, view, {v: c for v, c in clocks.items() if v != view}))
        timings[view] = Timing(clocks[view], judge.stands_out(clocks[view]))
    return timings
