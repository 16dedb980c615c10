"""2D predictions, and the files that hold them: COCO results and DeepLabCut's CSV."""

import csv
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.geometry.tracking import Tracker
from mmpose_sfda.io.files import as_text, atomic
from mmpose_sfda.io.footage import Clip
from mmpose_sfda.io.instances import Instances, frame_spans

_REMEMBERED = 30  # frames for which a body that is lost keeps its track, or else a second


@dataclass
class Predictions:
    """A pose for each instance."""

    instances: Instances
    keypoints: np.ndarray  # (N, K, 3) x, y and score

    def frames_of(self, clip: int) -> dict[int, slice]:
        """The rows of each of a clip's frames that has any, by the frame's number."""
        start, end = np.searchsorted(self.instances.rows["clip"], [clip, clip + 1])
        spans = frame_spans(self.instances.rows[start:end])
        return {frame: slice(start + s.start, start + s.stop) for (_, frame), s in spans}

    @cached_property
    def times(self) -> np.ndarray:
        """(N,) seconds from the start of each pose's video; NaN if it has no video or no rate."""
        rows, times = self.instances.rows, np.full(len(self.instances), np.nan)
        clips = self.instances.footage.clips
        starts = np.searchsorted(rows["clip"], np.arange(len(clips) + 1))
        for clip, (start, end) in zip(clips, itertools.pairwise(starts)):
            if clip.video:
                times[start:end] = clip.video.time_of(rows["frame"][start:end])
        return times

    @cached_property
    def tracks(self) -> np.ndarray:
        """(N,) the id of each pose's body, from 0 in each video; -1 in an image."""
        rows, tracks = self.instances.rows, np.full(len(self.instances), -1)
        spans = frame_spans(rows)
        for clip, frames in itertools.groupby(spans, lambda each: each[0][0]):
            if video := self.instances.footage.clips[clip].video:
                tracker = Tracker(max(_REMEMBERED, round(video.fps)))
                for (_, frame), span in frames:
                    # With its box, a body has a size even if its keypoints fall together.
                    points = self.keypoints[span, :, :2], rows["box"][span].reshape(-1, 2, 2)
                    tracks[span] = tracker(frame, np.concatenate(points, axis=1))
        return tracks


def _first_image_ids(clips: Sequence[Clip]) -> list[Any]:
    """A COCO file's own ids, unless they repeat. Every other image and frame gets a new one."""
    given = [clip.image_id for clip in clips if clip.image_id is not None]
    keep = len(set(given)) == len(given)
    free = max((each for each in given if keep and isinstance(each, int)), default=0) + 1
    starts = itertools.accumulate((clip.frames for clip in clips), initial=free)
    return [c.image_id if keep and c.image_id is not None else n for c, n in zip(clips, starts)]


def _seconds(time: float) -> float | None:
    return None if math.isnan(time) else round(float(time), 6)


def _results(predictions: Predictions) -> Iterator[dict[str, Any]]:
    clips = predictions.instances.footage.clips
    ids = _first_image_ids(clips)
    columns = predictions.keypoints, predictions.times, predictions.tracks
    for row, keypoints, time, track in zip(predictions.instances.rows, *columns):
        clip, frame, image_id = clips[row["clip"]], int(row["frame"]), ids[row["clip"]]
        moment = dict(video=clip.name, frame=frame, time=_seconds(time), track_id=int(track))
        corner, far = row["box"].astype(float).reshape(2, 2)
        yield dict(
            image_id=image_id + frame if clip.video else image_id,
            **(moment if clip.video else dict(file_name=clip.name)),
            category_id=int(row["category"]),
            bbox=np.round([*corner, *(far - corner)], 2).tolist(),
            bbox_score=round(float(row["score"]), 4),
            keypoints=keypoints.astype(float).round(3).ravel().tolist(),
            score=round(float(row["score"] * keypoints[:, 2].mean()), 4),
        )


def write_results(path: Path, predictions: Predictions) -> None:
    """COCO keypoint results, one to a line. Each also names its file, or its video and moment."""
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        for index, result in enumerate(_results(predictions)):
            file.write(("," if index else "") + "\n" + json.dumps(result))
        file.write("\n]\n")


def write_deeplabcut(path: Path, predictions: Predictions, clip: int, names: Sequence[str]) -> None:
    """A row for each frame number of a video. A track keeps its columns while it is seen."""
    spans = predictions.frames_of(clip)
    count = max((span.stop - span.start for span in spans.values()), default=1)
    header = dict(
        scorer=["mmpose_sfda"],
        individuals=[f"individual{n + 1}" for n in range(count)],
        bodyparts=[as_text(name) for name in names],
        coords=["x", "y", "likelihood"],
    )
    if count == 1:
        del header["individuals"]
    owners, used = [-1] * count, [-1] * count  # each set of columns' track, and its last frame
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerows(zip(header, *itertools.product(*header.values())))
        for frame in range(predictions.instances.footage.clips[clip].frames):
            cells, span = np.full((count, 3 * len(names)), "", object), spans.get(frame, slice(0))
            tracks = predictions.tracks[span].tolist()
            for track, pose in zip(tracks, predictions.keypoints[span]):
                if track not in owners:  # it takes the columns that were left longest ago
                    free = [n for n, owner in enumerate(owners) if owner not in tracks]
                    owners[min(free, key=used.__getitem__)] = track
                used[own := owners.index(track)] = frame
                cells[own] = pose.astype(float).round(3).ravel()
            writer.writerow([frame, *cells.ravel()])


def write_times(path: Path, clip: Clip) -> None:
    """Each frame number's time, row for row with DeepLabCut's table, which has no place for it."""
    times = np.full(clip.frames, np.nan)
    times[clip.numbers] = clip.video.times if clip.video else np.nan
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, "excel-tab")
        writer.writerow(["frame", "time"])
        writer.writerows(enumerate(map(_seconds, times)))
