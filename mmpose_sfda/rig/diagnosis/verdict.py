"""Decides by the evidence which cameras are at fault. Only then is a cause sought."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.multiview.bodies import Bodies, find_bodies
from mmpose_sfda.rig.diagnosis.diagnosis import Fault, diagnose
from mmpose_sfda.rig.diagnosis.evidence import gather
from mmpose_sfda.rig.diagnosis.sample import Sample
from mmpose_sfda.rig.diagnosis.symptoms import Symptom, examine

_MOST_BLAMED = 4  # cameras that are set aside one by one; any more are blamed together
_NAMING_FRAMES = 24
_THROUGHOUT = 0.8  # a symptom in this share of the frames is not given a time
_NO_POSES = "absent", "unseen"
_CURES = dict(
    dict.fromkeys(_NO_POSES, "Check its footage and its 2D poses, and its offset."),
    jitter="Check its footage and its 2D poses, or leave it out.",
    lag="Check its offset, and whether it dropped frames.",
    sides="Check its keypoints' names, and whether its footage is mirrored.",
    keypoint="Check that all cameras' keypoints are in the same order, with the same sides.",
    warp="Its focal length or distortion may be wrong, or it may have moved. Calibrate again.",
)
_USUAL_CURE = "It may have moved, or its 2D poses may be poor. Calibrate again, or leave it out."


class Verdict(NamedTuple):
    """The outcome of the tests on some cameras."""

    sample: Sample
    bodies: Bodies
    symptoms: list[Symptom]  # the tests that fail, the worst camera's first

    @classmethod
    def of(cls, sample: Sample) -> Verdict:
        """Triangulate the sample, and test each of its cameras."""
        poses = sample.poses()
        bodies = find_bodies(sample.cameras, poses)
        outcomes = examine(gather(sample, poses, bodies), sample.keypoints)
        failed = [each for each in outcomes if each.severity > 1]
        totals = np.bincount([each.view for each in failed], [each.severity for each in failed])
        return cls(sample, bodies, sorted(failed, key=lambda each: -totals[each.view]))


class _Blame(NamedTuple):
    cameras: tuple[str, ...]
    symptom: Symptom


def _blamed(verdict: Verdict) -> tuple[list[_Blame], Verdict | None]:
    """The cameras at fault, and the verdict on the rest if they agree.

    One bad camera makes the others look bad too. So the worst is set aside until the rest pass.
    """
    blamed: list[_Blame] = []
    while verdict.symptoms:
        sample, worst = verdict.sample, verdict.symptoms[0]
        names = (sample.names[worst.view],)
        if len(sample.views) == 2 or len(blamed) == _MOST_BLAMED:
            views = sorted({each.view for each in verdict.symptoms})
            everyone = sample.names if len(sample.views) == 2 else [sample.names[v] for v in views]
            return [
                *blamed,
                _Blame(names if worst.test == "absent" else tuple(everyone), worst),
            ], None
        blamed.append(_Blame(names, worst))
        verdict = Verdict.of(sample.without(names))
    return blamed, verdict


def _frames(sample: Sample, symptom: Symptom) -> tuple[int, ...]:
    """Those in which a symptom shows: all of them, if it is most."""
    frames = sample.frames[symptom.span]
    return sample.frames if len(frames) > _THROUGHOUT * len(sample.frames) else frames


def _when(sample: Sample, frames: tuple[int, ...]) -> str:
    return "" if frames == sample.frames else f"From about frame {frames[0]} to {frames[-1]}: "


def _causes(sample: Sample, blamed: list[_Blame], sized: bool) -> Iterator[Fault]:
    """Known faults whose undoing cures the blamed cameras, all the time or while they are off."""
    suspects = {
        name for cameras, symptom in blamed if symptom.test not in _NO_POSES for name in cameras
    }
    for frames in dict.fromkeys([sample.frames, _frames(sample, blamed[0].symptom)]):
        some = replace(sample, frames=tuple(evenly(np.array(frames), _NAMING_FRAMES).tolist()))
        brief = frames != sample.frames
        for fault in diagnose(some, suspects, sized, brief) if suspects else ():
            suspects = suspects - set(fault.cameras)
            yield fault._replace(message=_when(sample, frames) + fault.message)


def explain(verdict: Verdict, sized: bool) -> tuple[list[Fault], Verdict | None]:
    """A verdict in words: at least one fault if it has a symptom, and none if it has none.

    Args:
        sized: Whether the cameras' image sizes are known.

    Returns:
        The faults, and the verdict on the cameras that agree, if two do.
    """
    sample, (blamed, rest) = verdict.sample, _blamed(verdict)
    faults = list(_causes(sample, blamed, sized)) if blamed else []
    if named := {name for fault in faults for name in fault.cameras}:
        if len(sample.views) - len(named) < 2:
            return faults, None
        if named != {name for cameras, _ in blamed for name in cameras}:
            blamed, rest = _blamed(Verdict.of(sample.without(named)))
    for cameras, symptom in blamed:
        if not named.issuperset(cameras):
            when = _when(sample, _frames(sample, symptom))
            message = f"{when}Camera {' or '.join(cameras)} {symptom.what}."
            kind = "unseen" if symptom.test in _NO_POSES else "unexplained"
            faults.append(
                Fault(kind, cameras, f"{message} {_CURES.get(symptom.test, _USUAL_CURE)}")
            )
    return faults, rest
