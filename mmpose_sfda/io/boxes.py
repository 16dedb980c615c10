"""Boxes as a file gives them, and how they are made to fit the real frames."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.images import image_size, opened_image

type Size = tuple[float, float]  # width and height

_SLACK, _SLACK_PIXELS = 0.01, 2  # how far rounding may take a box beyond its frame
_FRACTION = 1.5  # no value of a box in 0-1 units is larger, and no body is so small in pixels
_SOME, _FEW, _MANY = 0.02, 0.1, 0.25  # shares of a file's boxes
_VARIED = 8  # different boxes, from which on their places show a pattern
_AS_COCO = "Save each `bbox` as [x, y, width, height] in pixels, cut to the frame."
_OTHER_FOOTAGE = "Use the footage that they were made for, or scale them and cut them to the frame."


@dataclass(eq=False)
class BoxFile:
    """What the boxes of one file share, and what became of its entries."""

    path: Path
    categories: dict[str, str] = field(default_factory=dict)  # names by id, where it has names
    used: Counter[str] = field(default_factory=Counter)  # its entries, by category id
    left_out: Counter[str] = field(default_factory=Counter)  # by cause
    changes: list[str] = field(default_factory=list)  # made to its boxes, in words
    keypoints: dict[str, list[str]] = field(default_factory=dict)  # names, by category id


class Box(NamedTuple):
    """One instance."""

    id: Any
    image_id: Any
    path: Path | None  # a result may name its image by `image_id` alone
    xyxy: np.ndarray  # NaN for the whole frame
    category: str  # its id, as text
    file: BoxFile
    score: float = 1.0
    frame: int | None = None  # where `path` is a video
    keypoints: np.ndarray | None = None  # (K, 3); read only on request
    name: str = ""  # of its image or video, as the file has it
    size: Size | None = None  # of its image, as the file has it
    area: float = np.nan  # as the file has it
    drawn: bool = True  # False if it was made from the keypoints

    @property
    def category_id(self) -> int:
        """The id of its category if that is a number, or else 1."""
        return int(self.category) if self.category.isdecimal() and len(self.category) < 19 else 1


def upright_size(path: Path) -> Size:
    """An image's size once turned as its EXIF says, from its header alone. NaN if unreadable."""
    width, height, turned = np.nan, np.nan, False
    with contextlib.suppress(InputError):
        width, height = image_size(path)  # which also knows the TIFFs that Pillow does not open
        with opened_image(path) as image:
            # PNG's own `getexif` decodes the picture, and TIFF's size is upright already.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            width, height = image.size
            turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    return (height, width) if turned else (width, height)


def _sides(size: np.ndarray) -> str:
    return "{:g}x{:g}".format(*size)


def _beyond(xyxy: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Which of (N, 4) boxes are empty, or reach beyond their (N, 2) frames."""
    slack, low, high = np.maximum(_SLACK * frames, _SLACK_PIXELS), xyxy[:, :2], xyxy[:, 2:]
    return ((low < -slack) | (high > frames + slack) | (high <= low)).any(axis=1)


def _inside(xyxy: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The share of each box's area that lies in its frame."""
    cut = xyxy.clip(0, np.tile(frames, 2))
    return ((cut[:, 2:] - cut[:, :2]) / (xyxy[:, 2:] - xyxy[:, :2])).prod(axis=1)


def _as_corners(xyxy: np.ndarray) -> np.ndarray:
    """The boxes, if what was read as [x, y, width, height] is [x1, y1, x2, y2]."""
    return np.c_[xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]]


def _as_centres(xyxy: np.ndarray) -> np.ndarray:
    """The boxes, if what was read as their first corner is their centre."""
    return xyxy - np.tile(xyxy[:, 2:] - xyxy[:, :2], 2) / 2


def _has_areas(xyxy: np.ndarray, areas: np.ndarray) -> bool:
    sides = xyxy[:, 2:] - xyxy[:, :2]
    rounding = 0.1 * sides.sum(axis=1) + 1
    return bool(((sides > 0).all(axis=1) & (abs(sides.prod(axis=1) - areas) <= rounding)).all())


def _from_fractions(
    xyxy: np.ndarray, frames: np.ndarray, areas: np.ndarray, file: BoxFile
) -> np.ndarray:
    """Boxes in 0-1 units as pixels. Such files are no COCO, so any layout may be meant."""
    xyxy = xyxy * np.tile(frames, 2)
    readings = {
        "[x, y, width, height]": xyxy,
        "corners": _as_corners(xyxy),
        "centres and sizes": _as_centres(xyxy),
    }
    fitting = [name for name, boxes in readings.items() if not _beyond(boxes, frames).any()]
    fitting = [name for name in fitting if _has_areas(readings[name], areas)] or fitting
    if len(fitting) != 1:
        raise InputError(
            f"The boxes of {file.path} are in 0-1 units, and could be "
            f"{' or '.join(fitting or readings)}. {_AS_COCO}"
        )
    file.changes.append(f"read as {fitting[0]} in 0-1 units")
    return readings[fitting[0]]


def _scales(
    boxes: Sequence[Box], xyxy: np.ndarray, stated: np.ndarray, frames: np.ndarray
) -> np.ndarray:
    """(N, 2) factors that take each box from the size that its file states to the real one."""
    if not (differs := (abs(stated - frames) > _SLACK_PIXELS).any(axis=1)).any():
        return np.ones_like(frames)
    scales = np.where(differs[:, None], frames / stated, 1)
    fits_stated = _beyond(xyxy[differs], stated[differs]).mean() <= _FEW
    fits_real = not _beyond(xyxy[differs], frames[differs]).any()
    if fits_real and not fits_stated:  # the size is what is wrong, as when its sides are swapped
        return np.ones_like(frames)
    same_shape = np.allclose(scales[:, 0], scales[:, 1], rtol=2 * _SLACK)
    first = int(differs.argmax())
    if not (fits_stated and same_shape) or (fits_real and (scales < 1).any()):
        raise InputError(
            f"{boxes[first].file.path} gives {boxes[first].path} the size {_sides(stated[first])}, "
            f"but upright it is {_sides(frames[first])}, and the boxes do not show which they were "
            "drawn on. Use the images that were labelled, or correct `width` and `height`."
        )
    boxes[first].file.changes.append("scaled to the images' real size")
    return scales


def _check_placed(boxes: Sequence[Box], xyxy: np.ndarray, frames: np.ndarray) -> None:
    """Stop if the boxes look like corners or centres, or like those of a larger frame."""
    beyond, inside = _beyond(xyxy, frames), _inside(xyxy, frames)
    first = boxes[int(inside.argmin())]
    where = f"such as that of {first.name or f'image {first.image_id}'}"
    start = f"{beyond.sum()} of {len(boxes)} boxes in {first.file.path} reach beyond their frames"
    if beyond.mean() > _SOME and not _beyond(_as_corners(xyxy), frames).any():
        raise InputError(f"{start}, {where}, but none would as corners. {_AS_COCO}")
    varied = len(np.unique(xyxy, axis=0)) >= _VARIED
    if varied and beyond.mean() > _FEW and not _beyond(_as_centres(xyxy), frames).any():
        raise InputError(f"{start}, {where}, but none would as centres and sizes. {_AS_COCO}")
    margins = (xyxy[:, 2:] - xyxy[:, :2]) * 0.1
    before = (xyxy[:, :2] < -margins).any(axis=1).mean()
    after = (xyxy[:, 2:] > frames + margins).any(axis=1).mean()
    if varied and after > max(_MANY, 5 * before):  # padding would show on every side
        raise InputError(f"{start} on the right or below, {where}. {_OTHER_FOOTAGE}")
    videos = defaultdict(list)  # and all the images as one
    for index, box in enumerate(boxes):
        videos[None if box.frame is None else box.name].append(index)
    for indices in videos.values():
        if (outside := inside[indices] < 0.5).mean() > _MANY:
            worst = indices[int(inside[indices].argmin())]
            raise InputError(
                f"{outside.sum()} of {len(indices)} boxes in {first.file.path} lie mostly outside "
                f"their frames, such as one of {boxes[worst].name or boxes[worst].image_id}, "
                f"which is {_sides(frames[worst])}. {_OTHER_FOOTAGE}"
            )


def _in_pixels(boxes: Sequence[Box], frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (N, 4) corners of one file's boxes in their frames, and the (N, 2) scale of labels."""
    file, xyxy = boxes[0].file, np.array([box.xyxy for box in boxes], float)
    xyxy[np.isnan(xyxy[:, 0])] = 0, 0, 1, 1  # the whole frame, in 0-1 units
    stated = np.array([box.size or frame for box, frame in zip(boxes, frames)], float)
    drawn = np.array([box.drawn for box in boxes])
    areas, corners = np.array([box.area for box in boxes])[drawn], _as_corners(xyxy[drawn])
    if drawn.any() and corners.max() <= _FRACTION:
        pixels, scales = _from_fractions(xyxy[drawn], frames[drawn], areas, file), frames / stated
    else:
        if len(areas) > 2 and _has_areas(corners, areas) and not _has_areas(xyxy[drawn], areas):
            file.changes.append("read as corners, which their areas show them to be")
            xyxy[drawn] = corners
        scales = _scales(boxes, xyxy, stated, frames)
        pixels = (xyxy * np.tile(scales, 2))[drawn]
    # A box that was made from keypoints is in their unit.
    xyxy *= np.tile(np.where(xyxy.max(axis=1, keepdims=True) <= _FRACTION, frames, scales), 2)
    xyxy[drawn] = pixels
    if drawn.any():
        _check_placed([box for box in boxes if box.drawn], pixels, frames[drawn])
    return xyxy, scales


def _placed(box: Box, xyxy: np.ndarray, scale: np.ndarray, frame: np.ndarray) -> Box | None:
    cut = xyxy.clip(0, np.tile(frame - 1, 2))
    if not (cut[2:] > cut[:2]).all():
        box.file.left_out["outside the frame"] += 1
        return None
    if (keypoints := box.keypoints) is not None:
        in_fractions = abs(keypoints[:, :2]).max() <= _FRACTION
        keypoints = (keypoints * [*(frame if in_fractions else scale), 1]).astype(np.float32)
    # MMPose's own data sets cut a box to the size that its file states, and no other.
    return box._replace(xyxy=(cut if box.size else xyxy).astype(np.float32), keypoints=keypoints)


def fit_boxes(boxes: Sequence[Box], sizes: Sequence[Size]) -> list[Box | None]:
    """The boxes and their labels in the pixels of frames that really have `sizes`.

    Each file's boxes are judged together. Where they show that they are in 0-1 units, corners,
    or for a scaled copy of the image, they are converted; where they only might be, they are
    refused. A box outside its frame gives None. One whose size is NaN is returned as it is.
    """
    fitted: list[Box | None] = list(boxes)
    files = defaultdict(list)
    for index, (box, size) in enumerate(zip(boxes, sizes, strict=True)):
        if size[0] > 0:
            files[box.file].append(index)
    for indices in files.values():
        frames = np.array([sizes[index] for index in indices], float)
        corners, scales = _in_pixels([boxes[index] for index in indices], frames)
        for index, *place in zip(indices, corners, scales, frames):
            fitted[index] = _placed(boxes[index], *place)
    return fitted
