"""Faults in timing that the files show: unequal frame counts, and gaps."""

from collections.abc import Iterator

import numpy as np

from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.rig.diagnosis.diagnosis import Fault

_COUNTS = "The frame counts disagree: {}. If the cameras did not start together, give --offset."
_STARTS = (
    "The files' numbers start apart: {}. Equal numbers count as one moment, unless you give "
    "--offset."
)


def count_faults(poses: RigPoses) -> Iterator[Fault]:
    """Cameras that have other frames than the rest. A gap that all cameras share is no fault."""
    # A file that lists only the frames with a pose says nothing of the others.
    views = [view for view, source in enumerate(poses.sources) if source.complete]
    spans = {poses.names[view]: poses.sources[view].span for view in views}
    for values, verb, message in [
        ([len(each) for each in spans.values()], "has", _COUNTS),
        ([each.start for each in spans.values()], "at", _STARTS),
    ]:
        if len(set(values)) > 1 and len(set(poses.offsets)) == 1:
            listed = ", ".join(f"{name} {verb} {value}" for name, value in zip(spans, values))
            yield Fault("frames", poses.names, message.format(listed))
    anyone = np.unique(np.concatenate(poses.numbers))
    for view in views:
        name, own = poses.names[view], poses.numbers[view]
        if len(missing := np.setdiff1d(anyone[(anyone > own[0]) & (anyone < own[-1])], own)):
            message = (
                f"Camera {name} has no {'file' if poses.sources[view].origin.is_dir() else 'data'} "
                f"for {len(missing)} frame(s), the first being {missing[0]}. They count as empty."
            )
            yield Fault("frames", (name,), message)
