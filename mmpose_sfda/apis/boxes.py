"""Finds the instances in a user's footage: from COCO files, a detector or whole frames."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mmpose_sfda.adaptation.detector import Detector
from mmpose_sfda.apis.run_folder import fingerprint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.box_files import read_box_file
from mmpose_sfda.io.boxes import Box, BoxFile
from mmpose_sfda.io.categories import CategoryChoice
from mmpose_sfda.io.files import check_readable
from mmpose_sfda.io.footage import Clip, Footage
from mmpose_sfda.io.index_cache import cached_index
from mmpose_sfda.io.instances import Instances, fitted_rows, frame_rows, tidied
from mmpose_sfda.io.source_config import read_config

_KEPT_SCORE = 0.05  # what the cache holds, so that a higher --min-score needs no second run
_CACHE_VERSION = 2  # rises when frames are numbered or decoded differently
_IMAGES_AT_ONCE = 1000  # in one file of the cache


type Categories = str | int | Iterable[str | int]


def _category_names(categories: Categories | None) -> list[str] | None:
    """One or several names or ids, as the command line gives them."""
    if categories is None:
        return None
    several = isinstance(categories, Iterable) and not isinstance(categories, str | bytes)
    listed = list(categories) if several else [categories]  # type: ignore[arg-type]
    if not all(isinstance(each, str | Integral) and str(each).strip() for each in listed):
        raise InputError(f"--category takes names or ids, not {categories!r}.")
    names = [str(each).strip() for each in listed]
    return (sorted(names) if isinstance(categories, set | frozenset) else names) or None


@dataclass(init=False)
class BoxOptions:
    """Where the boxes come from. With neither `boxes` nor `detector`, a COCO input has its own.

    Args:
        boxes: A COCO annotation or results file, or `"whole"` for whole frames.
        detector: The config and checkpoint of an MMDetection model.
        categories: Which to take: one or several names, or a file's ids. Default: `person`.
        min_score: Boxes under this score are dropped.

    Example:
        >>> BoxOptions(boxes="whole", categories="horse").categories
        ['horse']
    """

    boxes: str | Path | None
    detector: Sequence[str | Path] | None
    categories: list[str] | None
    min_score: float

    def __init__(
        self,
        boxes: str | Path | None = None,
        detector: Sequence[str | Path] | None = None,
        categories: Categories | None = None,
        min_score: float = 0.3,
    ) -> None:
        if not isinstance(boxes, str | os.PathLike | None) or boxes == "":
            raise InputError(f"--boxes takes one file, or the word whole, not {boxes!r}.")
        pair = [] if isinstance(detector, str) or not isinstance(detector, Sequence) else detector
        if detector is not None and [isinstance(p, str | os.PathLike) for p in pair] != [True] * 2:
            raise InputError(f"--detector takes a config and a checkpoint, not {detector!r}.")
        if boxes and detector:
            raise InputError("Give --boxes or --detector, not both.")
        if not isinstance(min_score, Real) or not 0 <= min_score <= 1:
            raise InputError(f"--min-score must be a number from 0 to 1, not {min_score!r}.")
        self.boxes, self.detector = boxes, list(pair) or None
        self.categories, self.min_score = _category_names(categories), float(min_score)
        if self.file:
            try:
                check_readable(self.file)
            except InputError as error:
                raise InputError(f"--boxes takes a COCO file, or the word whole. {error}") from None

    @property
    def file(self) -> Path | None:
        """The file of boxes, if there is one."""
        return Path(self.boxes).expanduser() if self.boxes not in (None, "whole") else None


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


def _detected(footage: Footage, options: BoxOptions, choice: CategoryChoice) -> list[np.ndarray]:
    config, checkpoint = options.detector or ()
    detector = Detector(config, checkpoint)
    classes = choice.of_detector(detector.classes, config)
    choice.check_all_found()
    known = _input_ids(footage)
    ids = np.array([known[name.casefold()] for name in detector.classes])
    indices = range(len(footage.clips))
    floor = min(_KEPT_SCORE, options.min_score)
    model = fingerprint(read_config(config).to_dict(), checkpoint, floor, _CACHE_VERSION)
    stills = [index for index in indices if not footage.clips[index].video]
    groups = [[index] for index in indices if footage.clips[index].video]
    groups += [stills[n : n + _IMAGES_AT_ONCE] for n in range(0, len(stills), _IMAGES_AT_ONCE)]
    total = sum(len(clip.numbers) for clip in footage.clips)

    def detect(group: list[int], clips: list[Clip]) -> dict[str, np.ndarray]:
        found = [np.zeros((0, 8))]
        wanted = ((i, frame) for i, clip in zip(group, clips) for frame in clip.numbers.tolist())
        places = {index: place for place, index in enumerate(group)}
        for index, frame, image in footage.read(wanted):
            boxes = detector(image)
            boxes = boxes[(boxes[:, 4] >= floor) & (boxes[:, 2:4] > boxes[:, :2]).all(axis=1)]
            found.append(np.c_[np.tile([places[index], frame], (len(boxes), 1)), boxes])
            bar.update()
        failed = [
            (str(c.path), footage.skipped[str(c.path)])
            for c in clips
            if str(c.path) in footage.skipped
        ]
        return dict(found=np.concatenate(found), skipped=np.array(failed, str).reshape(-1, 2))

    parts, done = [], 0
    with tqdm(desc="Detecting", total=total, unit="frame", disable=None) as bar:
        for group in groups:
            clips = [footage.clips[index] for index in group]
            paths = [clip.path for clip in clips]
            cached = cached_index(
                paths[0].parent, (model, paths), paths, partial(detect, group, clips), log=False
            )
            footage.skipped.update(cached["skipped"].tolist())
            found = cached["found"][np.isin(cached["found"][:, 7], classes)]
            owners = np.array(group)[found[:, 0].astype(int)]
            kinds = ids[found[:, 7].astype(int)]
            parts.append(frame_rows(owners, found[:, 1], found[:, 2:6], found[:, 6], kinds))
            done += sum(len(clip.numbers) for clip in clips)
            bar.update(done - bar.n)
    return parts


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
    if options.boxes != "whole":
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
                f"The video {video.path} needs boxes. Give --detector CONFIG CHECKPOINT or "
                "--boxes FILE, or --boxes whole if one body fills each frame."
            )
        kind = _input_ids(footage)[next(iter(choice.wanted), "person" if choice.human else "")]
        rows = [frame_rows(index, clip.numbers, category=kind) for index, clip in rest.items()]
        found.append((np.concatenate(rows), "whole frames"))
    return found


def find_instances(
    footage: Footage, options: BoxOptions, human: bool
) -> tuple[Instances, list[str]]:
    """The instances in the footage, and where their boxes came from, in words.

    A detector or whole frames replace a COCO input's boxes. A file of boxes replaces them in the
    images that it covers.

    Example:
        >>> instances, origins = find_instances(find_footage(["crops"]), BoxOptions(), human=True)
        >>> origins
        ['whole frames']
    """
    choice = CategoryChoice(options.categories, human)
    if options.detector:
        parts = _detected(footage, options, choice)
        origins = [f"the detector {options.detector[0]}"]
    else:
        found = _given(footage, options, choice)
        parts, origins = [rows for rows, _ in found], [origin for _, origin in found]
    instances = tidied(footage, parts, options.min_score)
    if not len(instances):
        raise InputError(
            f"No box from {' or '.join(origins) or 'the inputs'} has a score of "
            f"{options.min_score} or more. Lower --min-score, or check --category."
        )
    return instances, origins
