"""Frame numbers, from the names of files that hold a frame each."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmpose_sfda.errors import InputError

_CLOCK = re.compile(r"(.*?)(\d\d)[-_:.h]?(\d\d)[-_:.m]?(\d\d)(?:[-_.,s](\d+))?\D*")
_EPOCH = 10**9  # a number from here on is a date


def _tell_the_time(paths: Sequence[Path]) -> bool:
    """Whether the names end in the times of day of one unbroken recording."""
    found = [match for path in paths if (match := _CLOCK.fullmatch(path.stem))]
    if len(found) < len(paths) or len({match[1] for match in found}) > 1:
        return False
    seconds = [int(m[2]) * 3600 + int(m[3]) * 60 + float(f"{m[4]}.{m[5] or 0}") for m in found]
    steps = np.diff(sorted(seconds))
    return bool(steps.min() > 0 and steps.max() < 100 * np.median(steps))


def _are_arbitrary(paths: Sequence[Path], words: Sequence[tuple]) -> bool:
    """Whether nearly every name has `words` of its own, so that they form no series."""
    return len(set(words)) >= 0.9 * len(paths) and len({path.stem for path in paths}) == len(paths)


def frame_numbers(paths: Sequence[Path]) -> list[int]:
    """The frame number in each file's name, for the files of one recording in their natural order.

    It is the number that differs from name to name. Names that hold none, or a time instead,
    count from 0. Files of two recordings are refused.

    Example:
        >>> frame_numbers([Path(f"cam2_{n:03}_keypoints.json") for n in (0, 5, 10)])
        [0, 5, 10]
    """
    stems = [re.split("([0-9]+)", path.stem.casefold()) for path in paths]
    recordings: list[tuple] = [(path.parent, *stem[::2]) for path, stem in zip(paths, stems)]
    counted = list(range(len(paths)))
    if len(set(recordings)) == 1:
        columns = [list(map(int, column)) for column in zip(*(stem[1::2] for stem in stems))]
        unique = [column for column in columns if len(set(column)) == len(paths)]
        # A number that changes only now and then names the recording, unless it is part of a time.
        slow = [column for column in columns if 1 < len(set(column)) < len(paths)]
        if unique and not slow:  # of a counter and a time, the counter rises least
            counter = min(reversed(unique), key=lambda column: max(column) - min(column))
            return counter if max(counter) < _EPOCH else counted
        if len(paths) == 1 or _tell_the_time(paths):
            return counted
        recordings = list(zip(*slow[:1])) or recordings
    elif _are_arbitrary(paths, recordings):
        return counted
    other = next(
        (path for path, recording in zip(paths, recordings) if recording != recordings[0]), paths[1]
    )
    raise InputError(
        f"{paths[0]} and {other} are not frames of one recording. Give each its own folder."
    )
