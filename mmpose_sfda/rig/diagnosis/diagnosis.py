"""Undoes each likely fault in turn, and keeps those after which the views agree."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mmpose_sfda.rig.diagnosis.cures import Cure, Shifted, delay, spatial_cures
from mmpose_sfda.rig.diagnosis.trials import POOR, Trial


class Fault(NamedTuple):
    """A finding."""

    kind: str
    cameras: tuple[str, ...]
    message: str  # the cause and the cure


def _works(cure: Cure, before: Trial) -> bool:
    sound = [cure.trial.best(view) < POOR for view in cure.views]
    enough = any(sound) if cure.kind == "swapped" else all(sound)  # three may have gone round
    allowed = cure.share * (cure.before or before).mean(cure.views)
    return enough and cure.trial.mean(cure.views) < allowed


def _fault(cure: Cure, names: Sequence[str]) -> Fault:
    own = tuple(names[view] for view in cure.views)
    whose = " and ".join(f"camera {name}" for name in own) if len(own) < 3 else "all the cameras"
    message = cure.message.format(whose=whose, name=own[0])
    if len(names) == 2 and len(own) == 1:
        message += " (Of two cameras, it may as well be the other that is off.)"
    return Fault(cure.kind, own, message)


def _leftovers(trial: Trial, names: Sequence[str]) -> Iterator[Fault]:
    if unseen := tuple(name for view, name in enumerate(names) if math.isnan(trial.best(view))):
        message = (
            f"Camera {', '.join(unseen)} never sees a body while another camera does. Check its "
            "2D poses, and its offset."
        )
        yield Fault("unseen", unseen, message)
    if lone := tuple(name for view, name in enumerate(names) if trial.best(view) > POOR):
        message = (
            f"Camera {', '.join(lone)} agrees with no other camera, and no common fault explains "
            "it. It may have moved, or its 2D poses may be poor. Calibrate again, or leave it out."
        )
        yield Fault("unexplained", lone, message)


def diagnose(
    names: Sequence[str], trial: Trial, shifted: Shifted, sized: bool, thorough: bool
) -> tuple[list[Fault], Trial]:
    """The faults that explain why views disagree, and the trial with them undone.

    Args:
        sized: Whether the cameras' image sizes are known.
        thorough: Whether to look for a small time offset even if all the views agree.
    """
    faults, untouched = [], set(trial.views)
    for _ in names:
        suspects = [view for view in trial.views if trial.is_suspect(view)]
        timed = sorted(untouched.intersection(trial.views if thorough else suspects))
        cures = [
            *(delay(trial, view, shifted) for view in timed),
            *spatial_cures(trial, suspects, sized),
        ]
        if not (working := [cure for cure in cures if _works(cure, trial)]):
            break
        cure = min(working, key=lambda each: each.trial.mean(each.trial.views))
        trial, untouched = cure.trial, untouched - set(cure.views)
        faults.append(_fault(cure, names))
    return [*faults, *_leftovers(trial, names)], trial
