"""Finds the instances in a user's footage: from COCO files, a detector, or one box for all."""

from collections import defaultdict
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mmpose_sfda.adaptation.detector import Detector
from mmpose_sfda.adaptation.key_frames import boxes_of_frames
from mmpose_sfda.apis.box_options import BoxOptions
from mmpose_sfda.apis.box_options import Categories as Categories
from mmpose_sfda.apis.run_folder import fingerprint
from mmpose_sfda.engine.fastest import engine_setting
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.box_files import read_box_file
from mmpose_sfda.io.boxes import Box, BoxFile, upright_size
from mmpose_sfda.io.categories import CategoryChoice
from mmpose_sfda.io.footage import Clip, Footage
from mmpose_sfda.io.frames_in_memory import FramesInMemory
from mmpose_sfda.io.index_cache import cached_index
from mmpose_sfda.io.instances import Instances, fitted_rows, frame_rows, tidied
from mmpose_sfda.io.source_config import read_config

_KEPT_SCORE = 0.05  # what the cache holds, so that a higher --min-score needs no second run
_CACHE_VERSION = 2  # rises when frames are numbered or decoded differently
_IMAGES_AT_ONCE = 1000  # in one file of the cache
_STRIDE_SECONDS, _LONGEST_STRIDE, _USUAL_FPS = 0.2, 12, 15
_ON_THE_FRAME = 0.5  # the least share of a typed box


class NobodyFound(InputError):
    """The footage can be read, and no body was found in it."""


def _from_files(
    footage: Footage, pairs: list[tuple[int, Box]], choice: CategoryChoice, origin: str
) -> tuple[np.ndarray, str]:
    """The rows of the chosen categories, and their `origin` with what was done to them."""
    kinds = {file: choice.of_file(file) for file in dict.fromkeys(box.file for _, box in pairs)}
    chosen = [(index, box) for index, box in pairs if box.category in kinds[box.file]]
    if not chosen:
        file = pairs[0][1].file
        names = sorted(file.categories.get(kind, kind) for kind in kinds[file])
        raise InputError(
            f"{file.path} has no box of {' or '.join(names)} in the inputs. Check --category."
        )
    rows = fitted_rows(footage, chosen)
    for file in kinds:
        if lost := [f"{n} {why}" for why, n in file.left_out.items() if "crowd" not in why]:
            footage.skipped[str(file.path)] = f"{file.path}: boxes left out: {', '.join(lost)}."
    changes = dict.fromkeys(change for file in kinds for change in file.changes)
    return rows, f"{origin} ({'; '.join(changes)})" if changes else origin


def _input_ids(footage: Footage) -> dict[str, int]:
    """The COCO inputs' category ids by name. Any other name gives their only id, or else 1."""
    kinds: dict[tuple[BoxFile, str], int] = {
        (box.file, box.category): box.category_id for c in footage.clips for box in c.boxes or ()
    }
    ids = {file.categories.get(kind, kind).casefold(): own for (file, kind), own in kinds.items()}
    return defaultdict(lambda: next(iter(ids.values())) if len(ids) == 1 else 1, ids)


def category_id(footage: Footage, human: bool) -> int:
    """The id that results give a body whose box has none."""
    return _input_ids(footage)["person" if human else ""]


def _stride(clip: Clip, options: BoxOptions) -> int:
    """The most frames from one detection to the next."""
    if not clip.video:
        return 1
    usual = round(_STRIDE_SECONDS * (clip.video.fps or _USUAL_FPS))
    return options.detect_every or min(max(usual, 1), _LONGEST_STRIDE)


def load_detector(options: BoxOptions) -> Detector:
    """That of `options`."""
    config, checkpoint = options.detector or ()
    return Detector(config, checkpoint, max(options.classes or [-1]) + 1)


def _detected(
    footage: Footage, options: BoxOptions, choice: CategoryChoice, detector: Detector
) -> list[np.ndarray]:
    config, checkpoint = options.detector or ()
    usual = None if options.categories else options.classes
    classes = usual or choice.of_detector(detector.classes, config)
    choice.check_all_found()
    known = _input_ids(footage)
    ids = np.array([known[name.casefold()] for name in detector.classes])
    indices = range(len(footage.clips))
    floor = min(_KEPT_SCORE, options.min_score)
    stills = [index for index in indices if not footage.clips[index].video]
    groups = [[index] for index in indices if footage.clips[index].video]
    groups += [stills[n : n + _IMAGES_AT_ONCE] for n in range(0, len(stills), _IMAGES_AT_ONCE)]
    total = sum(len(clip.numbers) for clip in footage.clips)

    def boxes_in(image: np.ndarray, every_class: bool) -> np.ndarray:
        boxes = detector(image)
        boxes = boxes[(boxes[:, 4] >= floor) & (boxes[:, 2:4] > boxes[:, :2]).all(axis=1)]
        return boxes if every_class else boxes[np.isin(boxes[:, 5], classes)]

    def detect(group: list[int], clips: list[Clip], stride: int) -> dict[str, np.ndarray]:
        found = [np.zeros((0, 8))]
        detector.expect((total - done) // stride)
        wanted = ((i, frame) for i, clip in zip(group, clips) for frame in clip.numbers.tolist())
        places = {index: place for place, index in enumerate(group)}
        for index, own in groupby(footage.read(wanted), lambda each: each[0]):
            images, run = (each[1:] for each in own), partial(boxes_in, every_class=stride == 1)
            for frame, boxes in boxes_of_frames(images, run, stride):
                found.append(np.c_[np.tile([places[index], frame], (len(boxes), 1)), boxes])
                bar.update()
        failed = [
            (str(c.path), footage.skipped[str(c.path)])
            for c in clips
            if str(c.path) in footage.skipped
        ]
        return dict(found=np.concatenate(found), skipped=np.array(failed, str).reshape(-1, 2))

    def from_cache(group: list[int]) -> dict[str, np.ndarray]:
        clips = [footage.clips[index] for index in group]
        paths, stride = [clip.path for clip in clips], _stride(clips[0], options)
        build = partial(detect, group, clips, stride)
        if not model:
            return build()
        settings = (model, paths, *([stride, classes] if stride > 1 else []))
        return cached_index(paths[0].parent, settings, paths, build, log=False)

    in_files = not isinstance(footage, FramesInMemory)
    model = in_files and fingerprint(
        read_config(config).to_dict(), checkpoint, floor, engine_setting(), _CACHE_VERSION
    )
    parts, done = [], 0
    with tqdm(desc="Detecting", total=total, unit="frame", disable=None, delay=1) as bar:
        for group in groups:
            cached = from_cache(group)
            footage.skipped.update(cached["skipped"].tolist())
            found = cached["found"][np.isin(cached["found"][:, 7], classes)]
            owners = np.array(group)[found[:, 0].astype(int)]
            kinds = ids[found[:, 7].astype(int)]
            parts.append(frame_rows(owners, found[:, 1], found[:, 2:6], found[:, 6], kinds))
            done += sum(len(footage.clips[index].numbers) for index in group)
            bar.update(done - bar.n)
    return parts


def _check_on_frames(boxes: list[list[float]], clips: list[Clip], option: str) -> None:
    """Stop if a box that the user typed lies mostly outside any clip's frames."""
    corners = np.array(boxes)
    for clip in clips:
        width, height = clip.video.size if clip.video else upright_size(clip.path)
        cut = corners.clip(0, [width, height] * 2)
        shares = ((cut[:, 2:] - cut[:, :2]) / (corners[:, 2:] - corners[:, :2])).prod(axis=1)
        if (shares < _ON_THE_FRAME).any():
            raise InputError(
                f"The box of {option} lies mostly outside {clip.path}, which is {width}x{height}. "
                "Give X,Y,W,H: its left, top, width and height in pixels."
            )


def first_boxes(footage: Footage, options: BoxOptions, human: bool) -> np.ndarray:
    """The rows at which `follow` begins. A box of NaN is that of a body to search for.

    Of a file, these are the boxes of each clip's first frame that has any.
    """
    if isinstance(options.first, Path):
        given = BoxOptions(options.first, None, options.categories, options.min_score)
        choice, pairs = (
            CategoryChoice(given.categories, human),
            read_box_file(options.first, footage),
        )
        rows = tidied(footage, [_from_files(footage, pairs, choice, "")[0]], given.min_score).rows
        choice.check_all_found()
        for index in set(range(len(footage.clips))) - set(rows["clip"].tolist()):
            path = footage.clips[index].path
            footage.skipped[str(path)] = f"{options.first} has no box for {path}."
        return rows[rows["frame"] == rows["frame"][np.searchsorted(rows["clip"], rows["clip"])]]
    if options.first:
        _check_on_frames(options.first, footage.clips, "--first-box")
    boxes = options.first or np.full((options.bodies or 1, 4), np.nan)
    kind = category_id(footage, human)
    clips = range(len(footage.clips))
    return np.concatenate([frame_rows(n, [0] * len(boxes), boxes, category=kind) for n in clips])


def _given(
    footage: Footage, options: BoxOptions, choice: CategoryChoice
) -> list[tuple[np.ndarray, str]]:
    """The rows and origins of the file of boxes, of the COCO inputs, and of whole frames."""
    found, rest = [], dict(enumerate(footage.clips))
    if options.file:
        pairs = read_box_file(options.file, footage)
        found.append(_from_files(footage, pairs, choice, f"the file {options.file}"))
        for index, _ in pairs:
            rest.pop(index, None)
    if options.file or not options.boxes:
        if own := [(index, box) for index, clip in rest.items() for box in clip.boxes or ()]:
            found.append(_from_files(footage, own, choice, "the COCO input"))
        rest = {index: clip for index, clip in rest.items() if clip.boxes is None}
    choice.check_all_found()
    if options.file:
        for clip in rest.values():
            footage.skipped[str(clip.path)] = f"{options.file} has no box for {clip.path}."
    elif rest:
        if not options.boxes and (video := next((c for c in rest.values() if c.video), None)):
            raise InputError(
                f"The video {video.path} needs boxes. Give --boxes follow, --detector CONFIG "
                "CHECKPOINT or --boxes FILE, or --boxes whole if one body fills each frame."
            )
        kind = _input_ids(footage)[next(iter(choice.wanted), "person" if choice.human else "")]
        if box := options.fixed:
            _check_on_frames([box], list(rest.values()), "--boxes")
        rows = [frame_rows(n, c.numbers, box or np.nan, category=kind) for n, c in rest.items()]
        found.append((np.concatenate(rows), f"the box {options.boxes}" if box else "whole frames"))
    return found


def find_instances(
    footage: Footage, options: BoxOptions, human: bool, detector: Detector | None = None
) -> tuple[Instances, list[str]]:
    """The instances in the footage, and where their boxes came from, in words.

    A detector, a fixed box or whole frames replace a COCO input's boxes. A file of boxes replaces
    them in the images that it covers. For `follow`, which needs the model, see `apis/finding.py`.

    Args:
        detector: That of `options`, if it is loaded already.

    Example:
        >>> instances, origins = find_instances(find_footage(["crops"]), BoxOptions(), human=True)
        >>> origins
        ['whole frames']
    """
    choice = CategoryChoice(options.categories, human)
    if options.detector:
        parts = _detected(footage, options, choice, detector or load_detector(options))
        origins = [f"the detector {options.detector[0]}"]
    else:
        found = _given(footage, options, choice)
        parts, origins = [rows for rows, _ in found], [origin for _, origin in found]
    instances = tidied(footage, parts, options.min_score)
    if not len(instances):
        raise NobodyFound(
            f"No box from {' or '.join(origins) or 'the inputs'} has a score of "
            f"{options.min_score} or more. Lower --min-score, or check --category."
        )
    return instances, origins
