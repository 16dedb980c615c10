"""2D predictions, and the files that hold them: COCO results and DeepLabCut's CSV."""

import csv
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.geometry.tracking import Tracker
from mmpose_sfda.io.files import as_text, atomic
from mmpose_sfda.io.footage import Clip
from mmpose_sfda.io.instances import Instances, frame_spans


@dataclass
class Predictions:
    """A pose for each instance."""

    instances: Instances
    keypoints: np.ndarray  # (N, K, 3) x, y and score

    def of_clip(self, clip: int) -> dict[int, np.ndarray]:
        """The (people, K, 3) poses in each of a clip's frames that has any."""
        start, end = np.searchsorted(self.instances.rows["clip"], [clip, clip + 1])
        spans = frame_spans(self.instances.rows[start:end])
        return {frame: self.keypoints[start:end][span] for (_, frame), span in spans}


def _first_image_ids(clips: Sequence[Clip]) -> list[Any]:
    """A COCO file's own ids, unless they repeat. Every other image and frame gets a new one."""
    given = [clip.image_id for clip in clips if clip.image_id is not None]
    keep = len(set(given)) == len(given)
    free = max((each for each in given if keep and isinstance(each, int)), default=0) + 1
    starts = itertools.accumulate((clip.frames for clip in clips), initial=free)
    return [c.image_id if keep and c.image_id is not None else n for c, n in zip(clips, starts)]


def _results(predictions: Predictions) -> Iterator[dict[str, Any]]:
    clips = predictions.instances.footage.clips
    ids = _first_image_ids(clips)
    for row, keypoints in zip(predictions.instances.rows, predictions.keypoints):
        clip, frame, image_id = clips[row["clip"]], int(row["frame"]), ids[row["clip"]]
        corner, far = row["box"].astype(float).reshape(2, 2)
        yield dict(
            image_id=image_id + frame if clip.video else image_id,
            **(dict(video=clip.name, frame=frame) if clip.video else dict(file_name=clip.name)),
            category_id=1,
            bbox=np.round([*corner, *(far - corner)], 2).tolist(),
            bbox_score=round(float(row["score"]), 4),
            keypoints=keypoints.astype(float).round(3).ravel().tolist(),
            score=round(float(row["score"] * keypoints[:, 2].mean()), 4),
        )


def write_results(path: Path, predictions: Predictions) -> None:
    """COCO keypoint results, one to a line. Each also names its file, or its video and frame."""
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write("[")
        for index, result in enumerate(_results(predictions)):
            file.write(("," if index else "") + "\n" + json.dumps(result))
        file.write("\n]\n")


def write_deeplabcut(
    path: Path, poses: dict[int, np.ndarray], frames: int, names: Sequence[str]
) -> None:
    """A row for each of a video's `frames`. A body keeps its columns while it is seen."""
    count = max(map(len, poses.values()), default=1)
    header = dict(
        scorer=["mmpose_sfda"],
        individuals=[f"individual{n + 1}" for n in range(count)],
        bodyparts=[as_text(name) for name in names],
        coords=["x", "y", "likelihood"],
    )
    if count == 1:
        del header["individuals"]
    tracker, owners = Tracker(memory=30), [-1] * count
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerows(zip(header, *itertools.product(*header.values())))
        for frame in range(frames):
            cells = np.full((count, 3 * len(names)), "", object)
            people = poses.get(frame, np.zeros((0, len(names), 3)))
            ids = tracker(frame, people[..., :2])
            for person, pose in zip(ids, people):
                if person not in owners:  # it takes the columns that were left longest ago
                    free = [owner for owner in owners if owner not in ids]
                    oldest = min(free, key=lambda owner: tracker.tracks.get(owner, [-1])[0])
                    owners[owners.index(oldest)] = person
                cells[owners.index(person)] = pose.astype(float).round(3).ravel()
            writer.writerow([frame, *cells.ravel()])
