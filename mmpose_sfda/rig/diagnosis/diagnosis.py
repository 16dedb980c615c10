"""Names a fault that has been found: undoes each known one, and keeps those that cure it."""

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from torch import Tensor

from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.rig.diagnosis.corrections import (
    Correction,
    spatial_corrections,
    time_correction,
)
from mmpose_sfda.rig.diagnosis.hypotheses import POOR, Hypothesis
from mmpose_sfda.rig.diagnosis.sample import Sample

_MOST_CAUSES = 6
_GROSS = 0.5  # the share of the mismatch that is left, at most, once a gross fault is undone


class Fault(NamedTuple):
    """Something that is wrong with a rig or its inputs."""

    kind: str
    cameras: tuple[str, ...]
    message: str  # the cause and the cure
    option: str | None = None  # `units` or `up`, if the message names a value of it as the cure


def _works(correction: Correction, before: Hypothesis) -> bool:
    sound = [correction.hypothesis.best(view) < POOR for view in correction.views]
    enough = any(sound) if correction.kind == "swapped" else all(sound)  # three may have gone round
    allowed = correction.share * (correction.before or before).mean(correction.views)
    return enough and correction.hypothesis.mean(correction.views) < allowed


def _mismatch(correction: Correction) -> float:
    return correction.hypothesis.mean(correction.hypothesis.views)


def _fault(correction: Correction, names: Sequence[str]) -> Fault:
    own = tuple(names[view] for view in correction.views)
    whose = " and ".join(f"camera {name}" for name in own) if len(own) < 3 else "all the cameras"
    message = correction.message.format(whose=whose, name=own[0])
    if len(names) == 2 and len(own) == 1:
        message += " (Of two cameras, it may as well be the other that is off.)"
    return Fault(correction.kind, own, message)


def diagnose(sample: Sample, blamed: Collection[str], sized: bool, brief: bool) -> list[Fault]:
    """The known faults that explain why the `blamed` cameras disagree with the others.

    Args:
        sized: Whether the cameras' image sizes are known.
        brief: Whether the sample is only a part of the recording. Few faults come and go.
    """
    names, shifted = sample.names, functools.cache(sample.camera_poses)
    hypothesis = Hypothesis(sample.cameras, [shifted(view, 0) for view in range(len(names))])
    faults: list[Fault] = []
    untouched = {view for view, name in enumerate(names) if name in blamed}
    while untouched and len(faults) < _MOST_CAUSES:
        corrections = [time_correction(hypothesis, v, shifted, brief) for v in sorted(untouched)]
        suspects = [view for view in hypothesis.views if hypothesis.is_suspect(view)]
        if not brief:
            corrections += spatial_corrections(hypothesis, suspects, sized, sample.keypoints)
        if not (working := [each for each in corrections if _works(each, hypothesis)]):
            break
        correction = min(working, key=_mismatch)
        hypothesis, untouched = correction.hypothesis, untouched - set(correction.views)
        faults.append(_fault(correction, names))
        if not any(map(hypothesis.is_suspect, hypothesis.views)) and correction.kind != "offset":
            break
    return faults


def gross_fault(
    rig: Rig, poses: Sequence[Tensor], keypoints: Sequence[str], sized: bool
) -> Fault | None:
    """A fault of the calibration or the footage that is too plain for a poor 2D model to mimic.

    Args:
        poses: Each camera's (F, P, K, 3) poses, at the same moments.
        sized: Whether the cameras' image sizes are known.
    """
    hypothesis = Hypothesis(rig.cameras, poses)
    suspects = [view for view in hypothesis.views if hypothesis.is_suspect(view)]
    working = [
        each
        for each in spatial_corrections(hypothesis, suspects, sized, keypoints)
        if _works(each._replace(share=_GROSS), hypothesis)
    ]
    best = min(working, key=_mismatch, default=None)
    # A model may swap the sides of a body that it sees from behind, and a free zoom fits too much.
    return _fault(best, rig.names) if best and best.kind not in ("sides", "resized") else None
