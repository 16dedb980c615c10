"""Anipose's table of 3D poses."""

import csv
from pathlib import Path

import numpy as np

from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.tracks.table import TRACK_FORMATS, Track, TrackFormat, labels

_COLUMNS = dict(x="%.3f", y="%.3f", z="%.3f", error="%.2f", ncams="%.0f", score="%.3f")
_LEAST_SHARE = 0.1  # of the recording, for a track to get empty rows after its end


def write_anipose(path: Path, track: Track) -> None:
    """A row for each frame, in millimetres with z up, with empty cells for an unseen joint.

    `M` is the matrix from the calibration file's world to this one, so Anipose can project the
    poses with that file. Anipose takes a row's place for its frame, so the rows start at frame 0.
    They go on to the recording's end, unless they would then nearly all be empty.
    """
    head = [f"{name}_{column}" for name in labels(track.keypoints) for column in _COLUMNS]
    world = {f"M_{i}{j}": value for (i, j), value in np.ndenumerate(track.world)}
    world |= {f"center_{i}": 0 for i in range(3)}
    constants = "".join(f"{value:.9g}," for value in world.values())
    row = "".join(f"{style}," for style in _COLUMNS.values()) * len(track.keypoints)
    values = np.dstack([track.joints, track.errors, track.views, track.scores])
    values[np.isnan(track.joints[..., 0])] = np.nan
    is_short = len(track.frames) < _LEAST_SHARE * track.recording.stop
    empty = "," * len(head)
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerow([*head, *world, "fnum"])
        for number in range(track.frames.stop if is_short else track.recording.stop):
            cells = empty
            if number in track.frames:
                cells = row % tuple(values[number - track.frames.start].ravel().tolist())
            file.write(f"{cells.replace('nan', '')}{constants}{number}\n")


TRACK_FORMATS["Anipose"] = TrackFormat(".csv", write_anipose)
