"""Finds the instances in a user's footage: from COCO files, a detector or whole frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mmpose_sfda.adaptation.detector import Detector
from mmpose_sfda.apis.run_folder import fingerprint
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.coco import Box
from mmpose_sfda.io.footage import Clip, Footage
from mmpose_sfda.io.index_cache import cached_index
from mmpose_sfda.io.instances import (
    Instances,
    chosen_categories,
    frame_rows,
    read_box_file,
    rows_of,
    tidied,
)
from mmpose_sfda.io.source_config import read_config

_KEPT_SCORE = 0.05  # what the cache holds, so that a higher --min-score needs no second run
_IMAGES_AT_ONCE = 1000  # in one file of the cache


@dataclass
class BoxOptions:
    """Where the boxes come from, for the inputs that bring none.

    Args:
        boxes: A COCO annotation or results file, or `"whole"` for whole frames.
        detector: The config and checkpoint of an MMDetection model.
        categories: Which of several categories to take, by name or id. Default: `person`.
        min_score: Boxes under this score are dropped.
    """

    boxes: str | Path | None = None
    detector: Sequence[str | Path] | None = None
    categories: Sequence[str] | None = None
    min_score: float = 0.3

    def __post_init__(self) -> None:
        if self.boxes and self.detector:
            raise InputError("Give --boxes or --detector, not both.")
        if not 0 <= self.min_score <= 1:
            raise InputError(f"--min-score must be from 0 to 1, not {self.min_score}.")

    @property
    def file(self) -> Path | None:
        """The file of boxes, if there is one."""
        return Path(self.boxes).expanduser() if self.boxes not in (None, "whole") else None


def _of_category(
    pairs: list[tuple[int, Box]], options: BoxOptions, human: bool, origin: str | Path
) -> np.ndarray:
    offered = dict.fromkeys(box.category for _, box in pairs)
    wanted = options.categories if len(offered) > 1 else None
    kept = chosen_categories(offered, wanted, human, origin)
    return rows_of([pair for pair in pairs if pair[1].category in kept])


def _detected(
    footage: Footage, indices: list[int], options: BoxOptions, human: bool
) -> list[np.ndarray]:
    config, checkpoint = options.detector or ()
    detector = Detector(config, checkpoint)
    names = chosen_categories(detector.classes, options.categories, human, config)
    classes = [index for index, name in enumerate(detector.classes) if name in names]
    floor = min(_KEPT_SCORE, options.min_score)
    model = fingerprint(read_config(config).to_dict(), checkpoint, floor)
    stills = [index for index in indices if not footage.clips[index].video]
    groups = [[index] for index in indices if footage.clips[index].video]
    groups += [stills[n : n + _IMAGES_AT_ONCE] for n in range(0, len(stills), _IMAGES_AT_ONCE)]
    total = sum(footage.clips[index].frames for index in indices)

    def detect(group: list[int], clips: list[Clip]) -> dict[str, np.ndarray]:
        found = [np.zeros((0, 8))]
        wanted = ((i, frame) for i, clip in zip(group, clips) for frame in range(clip.frames))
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
            parts.append(frame_rows(owners, found[:, 1], found[:, 2:6], found[:, 6]))
            done += sum(clip.frames for clip in clips)
            bar.update(done - bar.n)
    return parts


def find_instances(
    footage: Footage, options: BoxOptions, human: bool
) -> tuple[Instances, list[str]]:
    """The instances, and where their boxes came from, in words.

    A COCO input keeps its own boxes, except in the images that a file of boxes covers.
    """
    parts, origins, covered = [], [], set()
    if options.file:
        pairs = read_box_file(options.file, footage)
        covered = {index for index, _ in pairs}
        parts.append(_of_category(pairs, options, human, options.file))
        origins.append(f"the file {options.file}")
    rest = {index: clip for index, clip in enumerate(footage.clips) if index not in covered}
    if own := [(index, box) for index, clip in rest.items() for box in clip.boxes or ()]:
        parts.append(_of_category(own, options, human, "The COCO input"))
        origins.append("the COCO input")
    bare = {index: clip for index, clip in rest.items() if clip.boxes is None}
    if bare and options.detector:
        parts += _detected(footage, list(bare), options, human)
        origins.append(f"the detector {options.detector[0]}")
    elif options.file:
        for clip in bare.values():
            footage.skipped[str(clip.path)] = f"{options.file} has no box for {clip.path}."
    elif bare:
        if not options.boxes and (video := next((c for c in bare.values() if c.video), None)):
            raise InputError(
                f"The video {video.path} needs boxes. Give --detector CONFIG CHECKPOINT or "
                "--boxes FILE, or --boxes whole if one body fills each frame."
            )
        parts += [frame_rows(index, np.arange(clip.frames)) for index, clip in bare.items()]
        origins.append("whole frames")
    instances = tidied(footage, parts, options.min_score)
    if not len(instances):
        raise InputError(
            f"No box from {' or '.join(origins) or 'the inputs'} has a score of "
            f"{options.min_score} or more. Lower --min-score, or check --category."
        )
    return instances, origins
