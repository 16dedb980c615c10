"""2D predictions, and the file of COCO results that holds them."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.io.files import atomic
from mmpose_sfda.io.footage import Clip
from mmpose_sfda.io.instances import Instances


@dataclass
class Predictions:
    """A pose for each instance."""

    instances: Instances
    keypoints: np.ndarray  # (N, K, 3) x, y and score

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


@dataclass
class TrackedPoses(Predictions):
    """Predictions with each body's id. In a video, the `keypoints` may be steadied."""

    raw: np.ndarray  # (N, K, 3) as the model gave them
    tracks: np.ndarray  # (N,) from 0 in each video; -1 in an image
    cuts: dict[int, list[int]]  # by clip, the frames that begin a new shot


def _first_image_ids(clips: Sequence[Clip]) -> list[Any]:
    """A COCO file's own ids, unless they repeat. Every other image and frame gets a new one."""
    given = [clip.image_id for clip in clips if clip.image_id is not None]
    keep = len(set(given)) == len(given)
    free = max((each for each in given if keep and isinstance(each, int)), default=0) + 1
    starts = itertools.accumulate((clip.frames for clip in clips), initial=free)
    return [c.image_id if keep and c.image_id is not None else n for c, n in zip(clips, starts)]


def rounded_seconds(time: float) -> float | None:
    """A time as results hold it."""
    return None if math.isnan(time) else round(float(time), 6)


def _listed(keypoints: np.ndarray) -> list[float]:
    return keypoints.astype(float).round(3).ravel().tolist()


def _results(predictions: TrackedPoses) -> Iterator[dict[str, Any]]:
    clips = predictions.instances.footage.clips
    ids = _first_image_ids(clips)
    columns = predictions.keypoints, predictions.raw, predictions.times, predictions.tracks
    for row, keypoints, raw, time, track in zip(predictions.instances.rows, *columns):
        clip, frame, image_id = clips[row["clip"]], int(row["frame"]), ids[row["clip"]]
        moment = dict(video=clip.name, frame=frame, time=rounded_seconds(time), track_id=int(track))
        corner, far = row["box"].astype(float).reshape(2, 2)
        yield dict(
            image_id=image_id + frame if clip.video else image_id,
            **(moment if clip.video else dict(file_name=clip.name)),
            category_id=int(row["category"]),
            bbox=np.round([*corner, *(far - corner)], 2).tolist(),
            bbox_score=round(float(row["score"]), 4),
            keypoints=_listed(keypoints),
            score=round(float(row["score"] * keypoints[:, 2].mean()), 4),
            **(dict(raw_keypoints=_listed(raw)) if clip.video else {}),
        )


def write_results(path: Path, predictions: TrackedPoses) -> None:
    """COCO keypoint results, one to a line. Each also names its file, or its video and moment."""
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        for index, result in enumerate(_results(predictions)):
            file.write(("," if index else "") + "\n" + json.dumps(result))
        file.write("\n]\n")
