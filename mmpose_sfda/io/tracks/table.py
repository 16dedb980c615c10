"""One body's track, and the table of the formats in which it is written."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmpose_sfda.io.files import as_text


@dataclass(frozen=True)
class Track:
    """One body in every frame from its first to its last. What is not known is NaN."""

    keypoints: Sequence[str]
    frames: range  # (T,) their numbers
    joints: np.ndarray  # (T, K, 3) millimetres, with z up
    scores: np.ndarray  # (T, K)
    errors: np.ndarray  # (T, K) the mean reprojection error in pixels
    views: np.ndarray  # (T, K) how many cameras that is the mean of
    recording: range  # the frames of the whole recording
    fps: float | None
    time_of: Callable[[int], float | None]  # a frame's time in seconds
    world: np.ndarray  # (3, 3) takes a point of the calibration file's world to ours


class TrackFormat(NamedTuple):
    """A format of which `rig predict` writes a `person_<id><suffix>` for each body."""

    suffix: str
    write: Callable[[Path, Track], None]
    needs_fps: bool = False


TRACK_FORMATS: dict[str, TrackFormat] = {}


def labels(names: Iterable[str]) -> list[str]:
    """Names that are all different, have no spaces, and stay text in a spreadsheet."""
    taken: Counter[str] = Counter()
    for name in names:
        label = as_text(name).replace(" ", "_") or "unnamed"
        while label in taken:
            taken[label] += 1
            label = f"{label}_{taken[label]}"
        taken[label] = 1
    return list(taken)
