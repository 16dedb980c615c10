"""Names the cameras of a recording that has no calibration, after their files."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.camera_footage import footage_files
from mmpose_sfda.io.footage import RESULTS_MARK, natural_order
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.io.poses2d import find_pose_files, without_copies
from mmpose_sfda.io.poses2d.predicted import is_predicted, predicted_clips
from mmpose_sfda.io.rig_inputs import label


def _shared(lists: Sequence[list[str]]) -> int:
    """How many items the lists begin with alike, in whole pairs."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists)))) // 2 * 2


def short_names(labels: Sequence[str]) -> list[str]:
    """Each label without the words that all share at its ends, so that it fits other takes too.

    Example:
        >>> short_names(["walk_cam_1_json", "walk_cam_2_json"])
        ['cam_1', 'cam_2']
    """
    parts = [re.split(r"([\s_.-]+)", each) for each in labels]  # words, and the gaps between them
    start = _shared(parts)
    end = _shared([each[::-1] for each in parts])
    if start and parts[0][start - 2].lower() in ("cam", "camera"):
        start -= 2
    names = ["".join(each[start : len(each) - end]) for each in parts]
    try:
        fitting = pair(names, dict(enumerate(labels))) == {n: i for i, n in enumerate(names)}
    except InputError:
        fitting = False
    return names if fitting and all(names) and len(set(names)) == len(labels) else list(labels)


def camera_names(folder: Path, taken: Sequence[Path], with_poses: bool) -> list[str]:
    """A name for each recording of 2D poses in `folder`, or else for each video or image folder.

    Args:
        taken: Inputs whose cameras have a name already.
        with_poses: Whether 2D poses count, or only footage.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. Name one with an input for each camera.")
    if is_predicted(folder):
        found = list(predicted_clips(folder))
    else:
        named = {path.expanduser().resolve() for path in taken}
        entries = [
            path
            for path in folder.iterdir()
            if path.resolve() not in named and not path.name.startswith((".", "__MACOSX"))
            if is_predicted(path) or not (path / RESULTS_MARK).exists()
        ]
        found = without_copies(
            [path for path in entries if with_poses and find_pose_files(path)[0]]
        )
        found = found or [path for path in entries if footage_files(path)]
    labels = sorted({label(path) for path in found}, key=lambda each: natural_order(Path(each)))
    return short_names(labels) if len(labels) > 1 else labels
