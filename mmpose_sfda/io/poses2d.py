"""One camera's 2D poses, from the files of OpenPose, MMPose or `mmpose-sfda predict`."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.coco import parse_results
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.footage import natural_order
from mmpose_sfda.io.results import read_summary
from mmpose_sfda.skeletons.humans import BODY25, OPENPOSE18
from mmpose_sfda.skeletons.layout import Layout

MAX_FRAMES, MAX_KEYPOINTS = 10_000_000, 1000
_EXPECTED = "2D poses, as OpenPose, MMPose or `mmpose-sfda predict` writes them"
_CURE = "Write it again, or name each camera's input with --camera NAME=PATH."


@dataclass
class Poses2D:
    """The poses of a run of frames."""

    origin: Path
    numbers: range  # as the files number them
    read: Callable[[int], np.ndarray]  # a frame's (P, K, 3) x, y and score
    count: int  # K; 0 if no frame has a pose
    layout: Layout | None = None  # if the files say
    missing: int = 0  # frames among `numbers` that have no file


def frame_numbers(paths: Sequence[Path]) -> list[int]:
    """The number that each file's name ends in, if these count frames. Otherwise 0, 1, 2..."""
    numbers = [int(found[-1]) for path in paths if (found := re.findall("[0-9]{1,18}", path.stem))]
    counts = len(set(numbers)) == len(paths) and max(numbers) - min(numbers) < 2 * len(paths)
    return numbers if counts else list(range(len(paths)))


def _stacked(people: Any) -> np.ndarray:
    poses = np.array(people, np.float32).reshape(len(people), -1 if len(people) else 0, 3)
    if poses.shape[1] > MAX_KEYPOINTS:
        raise ValueError(f"a pose has over {MAX_KEYPOINTS} keypoints")
    return np.where(np.isfinite(poses).all(axis=-1, keepdims=True), poses, 0)


def _people(contents: Any) -> np.ndarray:
    """A frame of OpenPose's, or the instances of one of MMPose's."""
    if isinstance(contents, dict) and "people" in contents:
        listed = (p.get("pose_keypoints_2d", p.get("pose_keypoints")) for p in contents["people"])
        return _stacked([each for each in listed if each != []])
    instances = contents["instance_info"] if isinstance(contents, dict) else contents
    return _stacked([np.c_[each["keypoints"], each["keypoint_scores"]] for each in instances])


def _mmpose_layout(contents: Any) -> Layout | None:
    if not isinstance(contents, dict) or "meta_info" not in contents:
        return None
    meta = contents["meta_info"]
    return Layout.listed(list(meta["keypoint_id2name"].values()), meta["skeleton_links"])


def _in_memory(
    origin: Path, numbers: range, frames: dict[int, np.ndarray], layout: Layout | None
) -> Poses2D:
    if len(numbers) > MAX_FRAMES:
        raise InputError(f"{origin} has over {MAX_FRAMES:,} frames. Use a part of it.")
    count = next((poses.shape[1] for poses in frames.values() if len(poses)), 0)
    return Poses2D(origin, numbers, lambda n: frames.get(n, np.zeros((0, count, 3))), count, layout)


def read_frame_files(folder: Path, paths: Sequence[Path]) -> Poses2D:
    """A JSON file for each frame. Each is read only when it is needed."""
    files = dict(zip(frame_numbers(paths), map(str, paths)))

    def read(number: int) -> np.ndarray:
        if number not in files:
            return np.zeros((0, 0, 3))
        with parsing(Path(files[number]), _EXPECTED, _CURE):
            return _people(read_json(files[number]))

    count = next((poses.shape[1] for poses in map(read, files) if len(poses)), 0)
    with parsing(paths[0], _EXPECTED, _CURE):
        first = read_json(paths[0])
        layout = (
            {25: BODY25, 18: OPENPOSE18}.get(count) if "people" in first else _mmpose_layout(first)
        )
    numbers = range(min(files), max(files) + 1)
    return Poses2D(folder, numbers, read, count, layout, len(numbers) - len(files))


def read_mmpose_video(path: Path) -> Poses2D:
    """What `MMPoseInferencer` or MMPose's top-down demo saves for a video."""
    with parsing(path, _EXPECTED, _CURE):
        contents = read_json(path)
        listed = contents["instance_info"] if isinstance(contents, dict) else contents
        first = min(int(each["frame_id"]) for each in listed)  # the demo counts from 1
        frames = {int(each["frame_id"]) - first: _people(each["instances"]) for each in listed}
        return _in_memory(path, range(max(frames) + 1), frames, _mmpose_layout(contents))


def read_predicted(folder: Path) -> dict[Path, Poses2D]:
    """The poses of each video and image folder in the results of `predict`, by its path."""
    path = folder / "predictions.json"
    with parsing(folder / "summary.json", "the summary that `predict` or `adapt` wrote", _CURE):
        summary = read_summary(folder)
        layout, root = Layout.listed(summary["keypoints"], summary["links"]), Path(summary["root"])
        places: dict[str, tuple[str, int | None]] = {
            name: (name, None) for name in summary["videos"]
        }
        spans = {name: range(video["frames"]) for name, video in summary["videos"].items()}
        folders = defaultdict(list)
        for name in summary["images"]:
            folders[Path(name).parent.as_posix()].append(Path(name))
        for name, images in folders.items():
            images.sort(key=natural_order)
            numbers = frame_numbers(images)
            places |= {image.as_posix(): (name, n) for image, n in zip(images, numbers)}
            spans[name] = range(min(numbers), max(numbers) + 1)
    people: dict[str, dict[int, list]] = {name: defaultdict(list) for name in spans}
    with parsing(path, _EXPECTED, _CURE):
        for box in parse_results(read_json(path), path, with_keypoints=True):
            name, number = places[box.path.as_posix() if box.path else ""]
            people[name][box.frame or number or 0].append(box.keypoints)
        frames = {
            name: {n: _stacked(each) for n, each in own.items()} for name, own in people.items()
        }
    return {root / name: _in_memory(path, spans[name], frames[name], layout) for name in spans}
