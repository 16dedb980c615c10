"""Undoes each likely fault in turn, and keeps those after which the views agree."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mmpose_sfda.rig.diagnosis.corrections import (
    Correction,
    Shifted,
    spatial_corrections,
    time_correction,
)
from mmpose_sfda.rig.diagnosis.hypotheses import POOR, Hypothesis


class Fault(NamedTuple):
    """Something that is wrong with a rig or its inputs."""

    kind: str
    cameras: tuple[str, ...]
    message: str  # the cause and the cure


def _works(correction: Correction, before: Hypothesis) -> bool:
    sound = [correction.hypothesis.best(view) < POOR for view in correction.views]
    enough = any(sound) if correction.kind == "swapped" else all(sound)  # three may have gone round
    allowed = correction.share * (correction.before or before).mean(correction.views)
    return enough and correction.hypothesis.mean(correction.views) < allowed


def _fault(correction: Correction, names: Sequence[str]) -> Fault:
    own = tuple(names[view] for view in correction.views)
    whose = " and ".join(f"camera {name}" for name in own) if len(own) < 3 else "all the cameras"
    message = correction.message.format(whose=whose, name=own[0])
    if len(names) == 2 and len(own) == 1:
        message += " (Of two cameras, it may as well be the other that is off.)"
    return Fault(correction.kind, own, message)


def _unexplained(hypothesis: Hypothesis, names: Sequence[str]) -> Iterator[Fault]:
    if unseen := tuple(
        name for view, name in enumerate(names) if math.isnan(hypothesis.best(view))
    ):
        message = (
            f"Camera {', '.join(unseen)} never sees a body while another camera does. Check its "
            "2D poses, and its offset."
        )
        yield Fault("unseen", unseen, message)
    if lone := tuple(name for view, name in enumerate(names) if hypothesis.best(view) > POOR):
        message = (
            f"Camera {', '.join(lone)} agrees with no other camera, and no common fault explains "
            "it. It may have moved, or its 2D poses may be poor. Calibrate again, or leave it out."
        )
        yield Fault("unexplained", lone, message)


def diagnose(
    names: Sequence[str], hypothesis: Hypothesis, shifted: Shifted, sized: bool, thorough: bool
) -> tuple[list[Fault], Hypothesis]:
    """The faults that explain why views disagree, and the hypothesis with them undone.

    Args:
        sized: Whether the cameras' image sizes are known.
        thorough: Whether to look for a small time offset even if all the views agree.
    """
    faults, untouched = [], set(hypothesis.views)
    for _ in names:
        suspects = [view for view in hypothesis.views if hypothesis.is_suspect(view)]
        timed = sorted(untouched.intersection(hypothesis.views if thorough else suspects))
        corrections = [
            *(time_correction(hypothesis, view, shifted) for view in timed),
            *spatial_corrections(hypothesis, suspects, sized),
        ]
        if not (
            working := [correction for correction in corrections if _works(correction, hypothesis)]
        ):
            break
        correction = min(working, key=lambda each: each.hypothesis.mean(each.hypothesis.views))
        hypothesis, untouched = correction.hypothesis, untouched - set(correction.views)
        faults.append(_fault(correction, names))
    return [*faults, *_unexplained(hypothesis, names)], hypothesis
