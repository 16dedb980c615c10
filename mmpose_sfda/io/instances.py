"""Where in the footage each person or animal is."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torchvision.ops import nms

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.boxes import Box, fit_boxes, upright_size
from mmpose_sfda.io.footage import Footage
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

    def of_clip(self, index: int) -> slice:
        """The rows of one clip."""
        return slice(*(bisect_left(self.rows["clip"], each) for each in (index, index + 1)))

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


def fitted_rows(footage: Footage, pairs: Sequence[tuple[int, Box]]) -> np.ndarray:
    """The rows of (clip, box) pairs, in the pixels of the real frames. See `fit_boxes`."""
    clips = {index: footage.clips[index] for index, _ in pairs}
    sizes = {i: c.video.size if c.video else upright_size(c.path) for i, c in clips.items()}
    fitted = fit_boxes([box for _, box in pairs], [sizes[index] for index, _ in pairs])
    boxes = [(index, box) for (index, _), box in zip(pairs, fitted) if box]
    labels = boxes[0][1].keypoints if boxes else None
    fields: list[Any] = _FIELDS if labels is None else [*_FIELDS, ("keypoints", "f4", labels.shape)]
    values = [
        (clip, b.frame or 0, b.xyxy, b.score, b.category_id, b.keypoints) for clip, b in boxes
    ]
    return np.array([row[: len(fields)] for row in values], fields)


def frame_rows(
    clip: Any, frames: Any, box: Any = np.nan, score: Any = 1.0, category: Any = 1
) -> np.ndarray:
    """A row for each of a clip's `frames`. By default each is the whole frame."""
    rows = np.zeros(len(frames), _FIELDS)
    for name, values in zip(rows.dtype.names or (), (clip, frames, box, score, category)):
        rows[name] = values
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
