"""The 2D poses in a folder that `predict` or `adapt` wrote."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.poses2d.base import EXPORT_AGAIN, POSE_FORMATS, Poses2D, image_numbers
from mmpose_sfda.io.results import read_summary
from mmpose_sfda.io.timeline import MAX_FRAMES, Video
from mmpose_sfda.skeletons.layout import Layout

_RESULTS = "predictions.json"


def is_predicted(path: Path) -> bool:
    """Whether `path` is a folder of our own 2D results."""
    return (path / _RESULTS).is_file() and (path / "summary.json").is_file()


def _stored_video(stored: dict[str, Any], times: dict[int, float]) -> Video:
    """A video as the summary describes it, with the `times` of the frames that have poses."""
    if stored["frames"] > MAX_FRAMES:
        raise ValueError(f"a video has over {MAX_FRAMES:,} frames")
    fps, (width, height) = float(stored["fps"] or 0), stored["size"]
    numbers, known = np.arange(stored["frames"]), dict(sorted({0: 0.0, **times}.items()))
    sparse = Video((int(width), int(height)), fps, np.array([*known]), np.array([*known.values()]))
    return Video(sparse.size, fps, numbers, sparse.time_of(numbers))


def predicted_clips(folder: Path) -> dict[Path, Callable[[], Poses2D]]:
    """For each video and image folder in the results, by its path: a reader of its poses."""
    path = folder / _RESULTS
    reading = partial(parsing, path, "the results of `predict` or `adapt`", EXPORT_AGAIN)
    with reading():
        summary, images, results = read_summary(folder), defaultdict(list), defaultdict(list)
        layout, root = Layout.listed(summary["keypoints"], summary["links"]), Path(summary["root"])
        for name in summary["images"]:
            images[Path(name).parent].append(name)
        for each in read_json(path):
            clip = Path(each["video"]) if "video" in each else Path(each["file_name"]).parent
            results[clip].append(each)
        videos = {Path(name): stored for name, stored in summary["videos"].items()}

    def read(clip: Path) -> Poses2D:
        frames, own = defaultdict(list), results[clip]
        with reading():
            if clip in videos:
                times = {int(r["frame"]): float(r["time"]) for r in own if r.get("time")}
                video = _stored_video(videos[clip], times)
                numbers, covered = [int(each["frame"]) for each in own], video.numbers
            else:
                places = dict(zip(images[clip], image_numbers(images[clip], path)))
                numbers = [places[each["file_name"]] for each in own]
                video, covered = None, np.unique(list(places.values()))
            for number, each in zip(numbers, own):
                # A rig judges the noise of its poses, which smoothing would hide.
                frames[number].append(each.get("raw_keypoints", each["keypoints"]))
            poses = Poses2D.of_frames(path, frames, layout, covered)
        return replace(poses, footage=root / clip, size=video.size if video else None, video=video)

    return {root / clip: partial(read, clip) for clip in [*videos, *images]}


@POSE_FORMATS.register("the folder of `mmpose-sfda predict`", recognise=is_predicted)
def read_one_clip(folder: Path) -> Poses2D:
    """Results that hold a single video or image folder."""
    if len(found := predicted_clips(folder)) != 1:
        raise InputError(f"{folder} has the poses of {len(found)} clips. Name it as the INPUT.")
    return found.popitem()[1]()
