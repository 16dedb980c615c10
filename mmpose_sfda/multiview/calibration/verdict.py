"""Accepts the first solved rig that can be trusted, or says why there is none."""

from collections.abc import Iterator, Sequence

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.multiview.calibration.adjustment import FOCAL
from mmpose_sfda.multiview.calibration.certainty import Certainty, certainty_of
from mmpose_sfda.multiview.calibration.growing import Solved, Task, shares
from mmpose_sfda.multiview.calibration.pairs import sizes_of
from mmpose_sfda.multiview.calibration.solving import JOINED, Attempt, attempts
from mmpose_sfda.multiview.synchronisation.clocks import Timing

_WORST_ERROR = 0.04  # the median one, as a share of a body's size
_MOST_DEGREES, _MOST_FOCAL = 5.0, 0.25  # standard errors
_NEARLY_ALL = 0.8


def _unplaced(names: Sequence[str], rig: Solved | None) -> str:
    """The message for a rig of which only the part `rig` could be placed."""
    lacking = [name for view, name in enumerate(names) if rig and view not in rig.placed.clocks]
    if rig is None or not lacking:
        return "No two cameras show the same bodies at any time offset."
    return (
        f"Camera {', '.join(lacking)} cannot be placed: it does not show the same bodies as the "
        "others at any time offset. Check that it is of this take and not mirrored, or leave it "
        "out. If it is far out of step, give its --offset."
    )


def _relative_errors(rig: Solved) -> np.ndarray:
    """(V,) each camera's median reprojection error, as a share of the body's size in its image."""
    body = np.nonzero(np.isfinite(rig.joints).all(axis=-1))[0]
    return np.nanmedian(rig.adjusted.errors / sizes_of(rig.matched.poses)[body].T.clip(1), axis=1)


def _shows_depth(rig: Solved) -> bool:
    """Whether nearer joints look larger by more than the noise. If not, a mirror image fits too."""
    points = rig.adjusted.joints
    spread = np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))
    pixels = float(rig.placed.cameras.focal.mean()) * (spread / rig.adjusted.size) ** 2
    return pixels > np.nanmedian(rig.adjusted.errors)


def _doubts(
    task: Task, names: Sequence[str], attempt: Attempt, certainty: Certainty
) -> Iterator[str]:
    """What speaks against a whole rig."""
    rig, timings, anchored = attempt

    def listed(chosen: np.ndarray) -> str:
        return ", ".join(name for name, own in zip(names, chosen) if own)

    errors, joined = _relative_errors(rig), shares(task, rig.placed)
    if poor := listed((errors > _WORST_ERROR) | (joined < JOINED)):
        yield (
            f"Under the best calibration, camera {poor} still disagrees with the others. Check "
            "its 2D poses, and that it is of this take and did not move."
        )
    # Any views of a body fit some geometry. Only their moving in step shows that it is true.
    unconfirmed = ~np.array([timing.confirmed for timing in timings])
    if unsure := listed(unconfirmed & ((joined < _NEARLY_ALL) | (not anchored))):
        yield f"Camera {unsure} never clearly moves in step with the others."
    if loose := listed(certainty.rotation > _MOST_DEGREES):
        yield (
            f"The direction of camera {loose} is uncertain, by up to "
            f"{certainty.rotation.max():.1f} degrees."
        )
    if loose := listed((certainty.focal > _MOST_FOCAL) & (task.prior.spread[:, FOCAL] > 0)):
        yield (
            f"The focal length of camera {loose} is uncertain, by up to "
            f"{certainty.focal.max():.0%}. Give --intrinsics, or record bodies both near and far."
        )
    if not anchored and not _shows_depth(rig):
        yield (
            "The bodies stay in a space so small for its distance that near and far look alike. "
            "Give a rough --calibration to start from."
        )


def calibrate(
    task: Task, names: Sequence[str], mending: bool
) -> tuple[Solved, list[Timing], Certainty]:
    """Every camera's pose, lens and clock, in a world of any place and scale.

    Args:
        names: The cameras', for messages.
        mending: Whether the prior's cameras are a calibration to begin with.

    Raises:
        InputError: If the footage does not determine the rig.
    """
    reason, placed = _unplaced(names, None), 0
    for attempt in attempts(task, mending):
        rig, timings, _ = attempt
        if timings:
            certainty = certainty_of(rig.adjusted)
            if not (found := " ".join(_doubts(task, names, attempt, certainty))):
                return rig, timings, certainty
        if (count := len(rig.placed.clocks) + bool(timings)) > placed:
            reason, placed = found if timings else _unplaced(names, rig), count
    raise InputError(
        f"This footage does not determine the rig. {reason} The best take is one in which people "
        "walk through all of the space that the cameras share."
    )
