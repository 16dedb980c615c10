"""2D poses in JSON: those of OpenPose, Pose2Sim, EasyMocap, AlphaPose and MMPose."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.footage import frame_numbers, natural_order
from mmpose_sfda.io.index_cache import stamp
from mmpose_sfda.io.poses2d.base import EXPORT_AGAIN, POSE_FORMATS, Poses2D, as_poses, image_numbers
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.skeletons.humans import face_layout, hand_layout
from mmpose_sfda.skeletons.layout import Layout

# An instance: its body's keypoints, then those of its left hand, right hand and face, or None.
type Instance = tuple[Any, Any, Any, Any]
_SEARCHED_FILES = 100  # for hands and faces
_OPENPOSE_KEYS = [f"{part}_keypoints" for part in ("pose", "hand_left", "hand_right", "face")]
_FRAME_KEYS = {"empty", "unreadable", "people", "annots", "keypoint_scores"}


@functools.lru_cache(64)
def _keys_of(path: Path, _state: object) -> frozenset[str]:
    try:
        contents = read_json(path)
    except InputError:
        return frozenset(["unreadable"])
    if isinstance(contents, dict) and "instance_info" in contents:  # MMPose's demo wraps its list
        contents = contents["instance_info"]
    if contents == []:  # what MMPose writes for an image that shows nobody
        return frozenset(["empty"])
    first = contents[0] if isinstance(contents, list) else contents
    keys = frozenset(first if isinstance(first, dict) else ())
    return keys | {"list"} if isinstance(contents, list) else keys


def _keys(path: Path) -> frozenset[str]:
    """The keys of a file's object or first list item. All formats ask, so it is parsed once."""
    return _keys_of(path, *stamp([path]))


def _json_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.json", case_sensitive=False))


def _frame_files(folder: Path) -> list[Path]:
    """A folder's JSON files, without any that is named unlike the rest and holds no poses."""
    patterns = {path: re.sub("[0-9]+", "0", path.name) for path in _json_files(folder)}
    counts = Counter(patterns.values())
    usual = {pattern for pattern, count in counts.items() if 2 * count > len(patterns)}
    kept = (path for path, own in patterns.items() if own in usual or _keys(path) & _FRAME_KEYS)
    return sorted(kept, key=natural_order)


def _has_frame_files(*keys: str) -> Callable[[Path], bool]:
    """A test for a folder of files with one of `keys`. It tries several, as one may be damaged."""

    def recognise(path: Path) -> bool:
        files = _json_files(path) if path.is_dir() else []
        return any(_keys(each).intersection(keys) for each in files[:: len(files) // 4 + 1])

    return recognise


def _read_frame_files(
    folder: Path, expected: str, instances_of: Callable[[Any], Iterable[Instance]]
) -> tuple[Poses2D, Any]:
    """The poses in a file for each frame, each read when it is needed; and one file's contents."""
    paths = _frame_files(folder)
    files = dict(sorted(zip(frame_numbers(paths), map(str, paths))))

    def parse(number: int) -> list[Instance]:
        return list(instances_of(read_json(files[number])))

    def part_sizes(numbers: Iterable[int]) -> Iterator[list[int]]:
        for number in numbers:
            with parsing(Path(files[number]), expected, EXPORT_AGAIN):
                found = [[len(_keypoints(part)) for part in each] for each in parse(number)]
            yield from found

    numbers = np.array(list(files))
    seen = list(part_sizes(evenly(numbers, _SEARCHED_FILES).tolist()))
    if not any(own[0] for own in seen):
        seen = [next((own for own in part_sizes(files) if own[0]), [0] * 4)]
    sizes = [next((size for size in column if size), 0) for column in zip(*seen)]
    layouts = hand_layout("left"), hand_layout("right"), face_layout(sizes[3])
    sizes[1:] = [len(own.keypoints) if size else 0 for own, size in zip(layouts, sizes[1:])]
    places = [(n, sum(sizes[:n]), size) for n, size in enumerate(sizes) if size]

    def read(number: int) -> np.ndarray:
        if number not in files:
            return np.zeros((0, sum(sizes), 3), np.float32)
        with parsing(Path(files[number]), expected, EXPORT_AGAIN):
            instances = parse(number)
            poses = np.zeros((len(instances), sum(sizes), 3), np.float32)
            for (pose, instance), (n, start, size) in product(zip(poses, instances), places):
                if len(part := _keypoints(instance[n])) not in (0, size):
                    raise InputError(
                        f"{files[number]} has {len(part)} keypoints where {size} are expected. Use "
                        "one model for all frames."
                    )
                pose[start : start + len(part)] = part
            return as_poses(poses)

    parts = tuple(layout for layout, size in zip(layouts, sizes[1:]) if size)
    return Poses2D(folder, numbers, read, sizes[0], parts=parts), read_json(paths[0])


def _keypoints(part: Any) -> np.ndarray:
    """(K, 3) from rows of x, y and score, from one flat list of them, or from None."""
    values = np.array([] if part is None else part, np.float32)
    if values.ndim != 1 and values.shape[1:] != (3,):
        raise ValueError("a keypoint is not x, y and a score")
    return values.reshape(-1, 3)


@POSE_FORMATS.register("OpenPose's or Pose2Sim's folder", recognise=_has_frame_files("people"))
def read_openpose(folder: Path) -> Poses2D:
    """A JSON file for each frame, with any hands and faces."""

    def instances(contents: Any) -> Iterable[Any]:
        # Pose2Sim's associated poses have `{}` for a person whom this camera does not see.
        for person in (each for each in contents["people"] if each != {}):
            if not any(key.startswith(_OPENPOSE_KEYS[0]) for key in person):
                raise KeyError("pose_keypoints_2d")
            yield [person.get(f"{key}_2d", person.get(key)) for key in _OPENPOSE_KEYS]

    return _read_frame_files(folder, "`people`, as OpenPose writes them", instances)[0]


@POSE_FORMATS.register("EasyMocap's folder", recognise=_has_frame_files("annots"))
def read_easymocap(folder: Path) -> Poses2D:
    """One camera's folder in `annots/`, with any hands and faces."""

    def instances(contents: Any) -> Iterable[Instance]:
        for each in contents["annots"]:
            body = each["keypoints2d" if "keypoints2d" in each else "keypoints"]
            yield body, each.get("handl2d"), each.get("handr2d"), each.get("face2d")

    expected = "`annots`, as EasyMocap writes them"
    poses, first = _read_frame_files(folder, expected, instances)
    with parsing(folder, expected, EXPORT_AGAIN):
        size = int(first.get("width") or 0), int(first.get("height") or 0)
    poses.size = size if min(size) > 0 else None
    return poses


def _mmpose_list(contents: Any) -> list:
    return contents["instance_info"] if isinstance(contents, dict) else contents


def _mmpose_pose(instance: Any) -> np.ndarray:
    return np.c_[instance["keypoints"], instance["keypoint_scores"]]


def _mmpose_layout(contents: Any) -> Layout | None:
    if not isinstance(contents, dict) or "meta_info" not in contents:
        return None
    meta = contents["meta_info"]
    names = sorted(meta["keypoint_id2name"].items(), key=lambda item: int(item[0]))
    links = [[int(end) for end in link] for link in meta["skeleton_links"]]
    return Layout.listed([str(name) for _, name in names], links)


@POSE_FORMATS.register(
    "MMPose's folder for images", recognise=_has_frame_files("keypoint_scores", "empty")
)
def read_mmpose_images(folder: Path) -> Poses2D:
    """What `MMPoseInferencer` or MMPose's top-down demo saves for images: a file for each."""

    def instances(contents: Any) -> Iterable[Instance]:
        return ((_mmpose_pose(each), None, None, None) for each in _mmpose_list(contents))

    expected = "instances, as MMPose writes them"
    poses, first = _read_frame_files(folder, expected, instances)
    with parsing(folder, expected, EXPORT_AGAIN):
        poses.layout = _mmpose_layout(first)
    return poses


@POSE_FORMATS.register(
    "MMPose's file for a video", ".json", recognise=lambda path: "frame_id" in _keys(path)
)
def read_mmpose_video(path: Path) -> Poses2D:
    """What `MMPoseInferencer` or MMPose's top-down demo saves for a video."""
    with parsing(path, "frames of instances, as MMPose writes them", EXPORT_AGAIN):
        contents = read_json(path)
        listed = _mmpose_list(contents)
        numbers = [int(each["frame_id"]) for each in listed]
        if len(set(numbers)) < len(numbers):
            raise ValueError("a `frame_id` repeats, as if it held two videos")
        # The demo, whose file is an object, calls a video's first frame 1.
        base = int(isinstance(contents, dict) and min(numbers) > 0)
        frames = {
            number - base: [_mmpose_pose(instance) for instance in each["instances"]]
            for number, each in zip(numbers, listed)
        }
        return Poses2D.of_frames(path, frames, _mmpose_layout(contents))


def _is_alphapose(path: Path) -> bool:
    """Our own predictions.json has these keys too, but its `image_id` is no frame number."""
    keys = _keys(path)
    return {"list", "image_id", "keypoints"} <= keys and not keys & {"video", "file_name"}


@POSE_FORMATS.register("AlphaPose's results", ".json", recognise=_is_alphapose)
def read_alphapose(path: Path) -> Poses2D:
    """`alphapose-results.json`. A pose's frame is the number in its `image_id`."""
    with parsing(path, "results with `image_id` and `keypoints`", EXPORT_AGAIN):
        images = defaultdict(list)
        for result in read_json(path):
            images[str(result["image_id"])].append(_keypoints(result["keypoints"]))
        numbers = image_numbers(list(images), path)
        # Images that show nobody are not listed, so the others cannot simply be counted.
        for name, number in zip(images, numbers):
            if number not in map(int, re.findall("[0-9]+", name)):
                raise InputError(
                    f"{path} has the image {name}, whose name holds no frame number. Number the "
                    "images, and run AlphaPose again."
                )
        frames = dict(zip(numbers, images.values()))
        poses = Poses2D.of_frames(path, frames)
    poses.complete = False
    return poses
