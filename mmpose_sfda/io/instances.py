"""Where in the footage each person or animal is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.ops import nms

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.coco import Box, parse_annotations, parse_results
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.footage import Clip, Footage
from mmpose_sfda.io.sampling import evenly

MAX_PER_FRAME = 1000
# Boxes with a score are a detector's, and repeat more loosely than those that someone drew.
_SAME_DETECTION, _SAME_DRAWING = 0.7, 0.95
_FIELDS = [("clip", "i4"), ("frame", "i4"), ("box", "f4", 4), ("score", "f4"), ("category", "i8")]


@dataclass
class Instances:
    """Rows of `clip`, `frame`, `box` (x1, y1, x2, y2), `score` and `category`, in order.

    A box of NaN is the whole frame. `category` is the input's own id, or else 1.
    A labelled row also has (K, 3) `keypoints`.
    """

    footage: Footage
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def evenly(self, count: int) -> Instances:
        """At most `count` of them, spread over the footage."""
        return Instances(self.footage, evenly(self.rows, count))

    def images(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each frame that decodes, with its rows. Every box in them is a number."""
        spans = dict(frame_spans(self.rows))
        for clip, frame, image in self.footage.read(spans):
            rows = self.rows[spans[clip, frame]].copy()
            rows["box"][np.isnan(rows["box"][:, 0])] = [0, 0, image.shape[1], image.shape[0]]
            yield image, rows


def frame_spans(rows: np.ndarray) -> Iterator[tuple[tuple[int, int], slice]]:
    """Each (clip, frame) of sorted rows, with the rows that belong to it."""
    places = np.stack([rows["clip"], rows["frame"]], axis=1)
    starts = np.flatnonzero(np.diff(places, axis=0, prepend=-1).any(axis=1)).tolist()
    for start, end in pairwise([*starts, len(rows)]):
        yield tuple(places[start].tolist()), slice(start, end)


def rows_of(boxes: Sequence[tuple[int, Box]]) -> np.ndarray:
    """The rows of (clip, box) pairs."""
    labels = boxes[0][1].keypoints if boxes else None
    fields: list[Any] = _FIELDS if labels is None else [*_FIELDS, ("keypoints", "f4", labels.shape)]
    values = [
        (clip, b.frame or 0, b.xyxy, b.score, b.category_id, b.keypoints) for clip, b in boxes
    ]
    return np.array([row[: len(fields)] for row in values], fields)


def frame_rows(clip: Any, frames: Any, box: Any = np.nan, score: Any = 1.0) -> np.ndarray:
    """A row for each of a clip's `frames`. By default each is the whole frame."""
    rows = np.zeros(len(frames), _FIELDS)
    rows["clip"], rows["frame"], rows["box"], rows["score"] = clip, frames, box, score
    rows["category"] = 1
    return rows


def tidied(footage: Footage, parts: Sequence[np.ndarray], min_score: float) -> Instances:
    """The rows of all `parts` in order, less duplicates and low scores."""
    rows = np.concatenate([part for part in parts if len(part)] or [np.zeros(0, _FIELDS)])
    rows = rows[rows["score"] >= min_score]
    rows = rows[np.lexsort((-rows["score"], rows["frame"], rows["clip"]))]
    kept = np.ones(len(rows), bool)
    for (clip, frame), span in frame_spans(rows):
        if (count := span.stop - span.start) > MAX_PER_FRAME:
            raise InputError(
                f"Frame {frame} of {footage.clips[clip].path} has {count} boxes, and the limit is "
                f"{MAX_PER_FRAME}. Raise --min-score."
            )
        if count > 1:
            overlap = _SAME_DRAWING if rows["score"][span].min() == 1 else _SAME_DETECTION
            ranks = torch.arange(count, 0, -1.0)
            survivors = nms(torch.tensor(rows["box"][span].copy()), ranks, overlap)
            kept[span] = np.isin(np.arange(count), survivors.numpy())
    return Instances(footage, rows[kept])


def chosen_categories(
    offered: Iterable[str], wanted: Sequence[str] | None, human: bool, origin: str | Path
) -> set[str]:
    """Those of the categories in `origin` that the pose model is for."""
    names = {name.casefold(): name for name in offered}
    if not wanted and len(names) <= 1:
        return set(names.values())
    asked = [name.casefold() for name in wanted or (["person"] if human else [])]
    if not (found := {names[name] for name in asked if name in names}):
        raise InputError(
            f"{origin} has the categories {', '.join(list(names.values())[:100])}. "
            "Say which of them the pose model is for, with --category."
        )
    return found


class _ClipFinder:
    """Finds a box's clip by the end of its path or, failing a path, by its image's id."""

    def __init__(self, clips: Sequence[Clip], origin: Path) -> None:
        self.clips, self.origin = clips, origin
        self.by_name, self.by_id = defaultdict(list), defaultdict(list)
        for index, clip in enumerate(clips):
            parts = self._parts(clip.path)
            for start in range(len(parts)):
                self.by_name[parts[start:]].append(index)
            stem = clip.path.stem
            if not clip.video:  # COCO names a file after its id, padded with zeros
                own = (stem.lstrip("0") or "0") if stem.isdecimal() else stem
                self.by_id[own if clip.image_id is None else str(clip.image_id)].append(index)

    @staticmethod
    def _parts(path: Path) -> tuple[str, ...]:
        return tuple(part.casefold() for part in path.parts[-8:])

    def __call__(self, box: Box) -> int | None:
        if box.path is None:
            found = self.by_id.get(str(box.image_id), [])
        else:
            parts = self._parts(box.path)
            ends = (parts[start:] for start in range(len(parts)))
            found = next((self.by_name[end] for end in ends if end in self.by_name), [])
            found = [i for i in found if self.clips[i].name == box.path.as_posix()] or found
        if len(found) > 1:
            first, second = (self.clips[index].path for index in found[:2])
            raise InputError(
                f"{self.origin} has a box for {box.path or f'image {box.image_id}'}, which could "
                f"be {first} or {second}. Give each a `file_name` with its folder."
            )
        return found[0] if found else None


def read_box_file(path: Path, footage: Footage) -> list[tuple[int, Box]]:
    """The (clip, box) pairs of a COCO annotation or results file. Other files' boxes are left."""
    contents = read_json(path)
    is_results = isinstance(contents, list)
    boxes = parse_results(contents, path) if is_results else parse_annotations(contents, path).boxes
    find = _ClipFinder(footage.clips, path)
    pairs = [(found, box) for box in boxes if (found := find(box)) is not None]
    if not pairs:
        raise InputError(
            f"No box in {path} belongs to one of the inputs, such as {footage.clips[0].name}. "
            "Give each box a `file_name`, or a `video` and a `frame`."
        )
    owners: dict[int, Path | None] = {}
    for index, box in pairs:
        clip = footage.clips[index]
        if owners.setdefault(index, box.path) != box.path:
            raise InputError(
                f"{path} has boxes for {owners[index]} and for {box.path}, and either could be "
                f"{clip.path}. Keep only the boxes of the inputs."
            )
        if clip.video and (box.frame is None or box.frame >= clip.frames):
            raise InputError(
                f"{path} has a box in frame {box.frame} of {clip.path}. Give each a `video`, and "
                f"a `frame` from 0 to {clip.frames - 1}."
            )
    return [(i, box if footage.clips[i].video else box._replace(frame=0)) for i, box in pairs]
