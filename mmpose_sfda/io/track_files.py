"""One video's tracked 2D poses, in the files of DeepLabCut and SLEAP."""

import csv
import heapq
import importlib.util
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import as_text, atomic
from mmpose_sfda.io.footage import Clip
from mmpose_sfda.io.hdf5_writing import write_pandas_table, write_sleap_project
from mmpose_sfda.io.predictions import TrackedPoses, rounded_seconds


class VideoPoses(NamedTuple):
    """The N poses of one video."""

    clip: Clip
    frames: np.ndarray  # (N,) rising
    tracks: np.ndarray  # (N,)
    keypoints: np.ndarray  # (N, K, 3)
    names: list[str]
    links: list[list[int]]

    @classmethod
    def of(cls, poses: TrackedPoses, clip: int, layout: dict[str, list]) -> VideoPoses:
        """Those of one clip, with a model's `layout`."""
        own = poses.instances.of_clip(clip)
        columns = (
            poses.instances.rows["frame"][own].astype(int),
            poses.tracks[own],
            poses.keypoints[own],
        )
        video = poses.instances.footage.clips[clip]
        return cls(video, *columns, layout["keypoints"], layout["links"])

    def by_frame(self) -> Iterator[tuple[int, slice]]:
        """Every frame number, with its rows."""
        starts = np.searchsorted(self.frames, np.arange(self.clip.frames + 1))
        return enumerate(itertools.starmap(slice, itertools.pairwise(starts)))

    def individuals(self) -> np.ndarray:
        """(N,) as few as hold the tracks. One passes to a new track only when its own has ended."""
        frames, tracks = self.frames.tolist(), self.tracks.tolist()
        ends, chosen = dict(zip(tracks, frames)), dict[int, int]()
        taken: list[tuple[int, int]] = []  # a heap of each one's last frame, and its number
        for frame, track in zip(frames, tracks):
            if track not in chosen:
                free = taken and taken[0][0] < frame
                chosen[track] = heapq.heappop(taken)[1] if free else len(taken)
                heapq.heappush(taken, (ends[track], chosen[track]))
        return np.array([chosen[track] for track in tracks], int)


def _header(names: list[str], individuals: np.ndarray) -> dict[str, list[str]]:
    """The levels of DeepLabCut's columns."""
    count = individuals.max(initial=0) + 1
    several = dict(individuals=[f"individual{n + 1}" for n in range(count)]) if count > 1 else {}
    return dict(scorer=["mmpose_sfda"], **several, bodyparts=names, coords=["x", "y", "likelihood"])


def write_deeplabcut_csv(path: Path, poses: VideoPoses) -> None:
    """A row for each frame number."""
    individuals = poses.individuals()
    header = _header([as_text(name) for name in poses.names], individuals)
    shape = individuals.max(initial=0) + 1, len(poses.names), 3
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerows(zip(header, *itertools.product(*header.values())))
        for frame, rows in poses.by_frame():
            # pandas would take an empty first row for a part of the header.
            cells = np.full(shape, "" if frame or rows.stop else "NaN", object)
            cells[individuals[rows]] = poses.keypoints[rows].astype(float).round(3)
            writer.writerow([frame, *cells.ravel()])


def write_deeplabcut_h5(path: Path, poses: VideoPoses) -> None:
    """The same table, as pandas stores it, under DeepLabCut's key."""
    import pandas as pd

    individuals = poses.individuals()
    header = _header(poses.names, individuals)
    shape = poses.clip.frames, individuals.max(initial=0) + 1, len(poses.names), 3
    table = np.full(shape, np.nan, np.float32)
    table[poses.frames, individuals] = poses.keypoints
    columns = pd.MultiIndex.from_product(header.values(), names=list(header))
    frame = pd.DataFrame(table.reshape(len(table), -1), columns=columns, copy=False)
    write_pandas_table(path, frame)


def write_sleap(path: Path, poses: VideoPoses) -> None:
    """A SLEAP project of predicted instances, which names the video by its whole path."""
    import sleap_io as sio

    links = [(poses.names[start], poses.names[end]) for start, end in poses.links]
    skeleton, video = sio.Skeleton([*poses.names], links), sio.Video(str(poses.clip.path))
    tracks = {track: sio.Track(f"track_{track}") for track in np.unique(poses.tracks).tolist()}
    instances = [
        sio.PredictedInstance.from_numpy(
            pose[:, :2], skeleton, pose[:, 2], float(pose[:, 2].mean()), tracks[track]
        )
        for pose, track in zip(poses.keypoints, poses.tracks.tolist())
    ]
    # Frames without a body are listed too, for readers that count from the first that is.
    frames = [sio.LabeledFrame(video, frame, instances[rows]) for frame, rows in poses.by_frame()]
    write_sleap_project(path, sio.Labels(frames, [video], [skeleton], [*tracks.values()]))


def write_times(path: Path, poses: VideoPoses) -> None:
    """Each frame number's time, for the other files, which have no place for it."""
    times, clip = np.full(poses.clip.frames, np.nan), poses.clip
    times[clip.numbers] = clip.video.times if clip.video else np.nan
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, "excel-tab")
        writer.writerow(["frame", "time"])
        writer.writerows(enumerate(map(rounded_seconds, times)))


class TrackFormat(NamedTuple):
    """How one kind of file is written, and the optional packages that this takes."""

    write: Callable[[Path, VideoPoses], None]
    needs: tuple[str, ...] = ()


# By suffix, which is also the option's name.
TRACK_FORMATS = dict(
    csv=TrackFormat(write_deeplabcut_csv),
    h5=TrackFormat(write_deeplabcut_h5, ("pandas", "tables")),
    slp=TrackFormat(write_sleap, ("sleap_io",)),
)


def check_writable(suffix: str) -> None:
    """Stop unless the packages that write this format are installed."""
    if lacking := [n for n in TRACK_FORMATS[suffix].needs if not importlib.util.find_spec(n)]:
        raise InputError(
            f"--{suffix} needs {' and '.join(lacking)}. Run `pip install 'mmpose-sfda[hdf5]'`, "
            "which takes Python 3.14 so far. Or use --csv, which movement and sleap-io read too."
        )
