"""Labels as training reads them: checked against their pictures, each of which is a file."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import atomic, write_json
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.labels.base import ABSENT, MISSING, PRESENT, LabelledFrame, pictures
from mmpose_sfda.skeletons.habits import lengths
from mmpose_sfda.skeletons.layout import Layout

_OUTSIDE = 0.25  # the share of keypoints beyond their pictures at which those are the wrong ones
_POINT = 1 / 6  # of the frame's side: what a body is taken to span where none has two keypoints


@dataclass
class PreparedLabels:
    """F frames, and the N bodies in them."""

    images: list[Path]
    names: list[str]  # where each frame came from, in words
    sizes: np.ndarray  # (F, 2) width and height
    frames: np.ndarray  # (N,) the frame of each body, rising
    poses: np.ndarray  # (N, K, 3) as in a `LabelledFrame`
    drawn: np.ndarray  # (N, 4) the corners of the boxes that were drawn, or NaN

    @classmethod
    def of(
        cls, frames: Sequence[LabelledFrame], folder: Path, left_out: Counter[str]
    ) -> PreparedLabels:
        """Read every picture, and copy those of videos into `folder`.

        A frame that cannot be used is counted in `left_out`.
        """
        kept: list[tuple[Path, str, np.ndarray, np.ndarray, np.ndarray]] = []
        beyond, example = 0, ""
        for frame, image in tqdm(
            pictures(frames), "Reading labels", len(frames), unit="frame", disable=None, delay=1
        ):
            if image is None:
                left_out[MISSING] += 1
                continue
            size, poses, path = np.array(image.shape[1::-1]), frame.poses.copy(), frame.path
            outside = (abs(poses[..., :2] - size / 2) > size / 2 + 1).any(axis=-1)
            if (outside := outside & (poses[..., 2] == PRESENT)).any():
                beyond, example = beyond + outside.sum(), f"{frame}, of {size[0]}x{size[1]} pixels"
                poses[outside] = 0, 0, ABSENT
            if not (seen := (poses[..., 2] == PRESENT).any(axis=1)).any():
                left_out["whose labels lie outside the picture"] += 1
                continue
            if frame.number is not None:
                path = folder / f"{len(kept):06d}.png"
                if not path.exists():  # a resumed run has it, and tells its inputs by their times
                    write_image(path, image)
            drawn = np.full((len(poses), 4), np.nan) if frame.boxes is None else frame.boxes
            kept.append((path, str(frame), size, poses[seen], drawn[seen]))
        if beyond > _OUTSIDE * (beyond + sum((each[3][..., 2] == PRESENT).sum() for each in kept)):
            raise InputError(
                f"{beyond} labelled keypoints lie outside their pictures, as in {example}. "
                "Use the pictures that were labelled, at their own size."
            )
        if not kept:
            raise InputError(
                f"None of the labelled pictures can be read, such as {frames[0]}. Put them where "
                "the labels say, or beside the file of labels."
            )
        images, names, sizes, bodies, boxes = map(list, zip(*kept))
        owners = np.repeat(np.arange(len(kept)), list(map(len, bodies)))
        return cls(
            images, names, np.array(sizes), owners, np.concatenate(bodies), np.concatenate(boxes)
        )

    def only(self, frames: np.ndarray) -> PreparedLabels:
        """The frames with these rising indices."""
        bodies = np.isin(self.frames, frames)
        return PreparedLabels(
            [self.images[n] for n in frames],
            [self.names[n] for n in frames],
            self.sizes[frames],
            np.searchsorted(frames, self.frames[bodies]),
            self.poses[bodies],
            self.drawn[bodies],
        )

    @property
    def most_bodies(self) -> int:
        """In one frame."""
        return int(np.bincount(self.frames).max())

    @cached_property
    def xy(self) -> np.ndarray:
        """(N, K, 2) the keypoints, with NaN for those that are not present."""
        return np.where(self.poses[..., 2:] == PRESENT, self.poses[..., :2], np.nan)

    @cached_property
    def centres(self) -> np.ndarray:
        """(N, 2) the middle of each body's keypoints."""
        return (np.nanmin(self.xy, axis=1) + np.nanmax(self.xy, axis=1)) / 2

    @cached_property
    def lengths(self) -> np.ndarray:
        """(N,) how far each body reaches. One that is partly labelled is taken for larger."""
        own, counts = lengths(self.xy), (self.poses[..., 2] == PRESENT).sum(axis=1)
        full = (counts >= np.median(counts)) & (own > 1)
        usual = np.median(own[full]) if full.any() else _POINT * np.median(self.sizes)
        drawn = (self.drawn[:, 2:] - self.drawn[:, :2]).max(axis=1)
        least = np.where(np.isnan(drawn), 0.7 * usual, 0.7 * drawn)
        return np.where(full, own, np.maximum(own, least))

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) the corners of a square of each body's length."""
        half = self.lengths[:, None] / 2
        return np.c_[self.centres - half, self.centres + half]

    def write(self, path: Path) -> None:
        """Write an .npz file."""
        with atomic(path) as scratch:
            np.savez(scratch, **asdict(self) | dict(images=list(map(os.path.abspath, self.images))))

    @classmethod
    def read(cls, path: Path) -> PreparedLabels:
        """What `write` wrote."""
        with np.load(path) as file:
            texts = dict(images=list(map(Path, file["images"])), names=file["names"].tolist())
            return cls(**dict(file) | texts)

    def write_coco(self, path: Path, layout: Layout) -> None:
        """Write a COCO annotation file, which names each picture by its whole path."""
        images = [
            dict(id=n, file_name=os.path.abspath(image), width=width, height=height)
            for n, (image, (width, height)) in enumerate(zip(self.images, self.sizes.tolist()))
        ]
        corners = self.boxes.clip(0, np.tile(self.sizes[self.frames], 2))
        boxes = np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]].tolist()
        points = np.nan_to_num(np.dstack([self.xy, 2.0 * (self.poses[..., 2] == PRESENT)]))
        annotations = [
            dict(id=n, image_id=frame, category_id=1, bbox=box, keypoints=own.ravel().tolist())
            for n, (frame, box, own) in enumerate(zip(self.frames.tolist(), boxes, points))
        ]
        category = dict(id=1, name="body", keypoints=layout.keypoints)
        write_json(path, dict(images=images, annotations=annotations, categories=[category]))
