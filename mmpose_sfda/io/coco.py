"""Instances from COCO's two kinds of file: annotations, and the results of a model."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.boxes import Box, BoxFile, Size, fit_boxes, upright_size
from mmpose_sfda.io.coco_images import find_images
from mmpose_sfda.io.files import read_json
from mmpose_sfda.skeletons.names import match_names

__all__ = ["Annotations", "Box", "parse_annotations", "parse_results", "read_boxes"]

_FARTHEST = 1e9  # pixels
_CORNER_MODES = {"0": True, "1": False}  # detectron2's `bbox_mode`: XYXY_ABS and XYWH_ABS


class Annotations(NamedTuple):
    """An annotation file."""

    images: dict[Any, Path]  # by id
    boxes: list[Box]


@contextlib.contextmanager
def _reading(path: Path, entry: Any, needs: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: cannot use {str(entry)[:200]}: {cause}. {needs}") from error


def _id(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    if not isinstance(value, str | int | float):
        raise ValueError(f"{value} is no id")
    return str(value).strip().removesuffix(".0")


def _name(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("the file's name is empty or damaged")
    return text.replace("\\", "/")


def _size(image: dict[str, Any]) -> Size | None:
    size = float(image.get("width") or 0), float(image.get("height") or 0)
    return size if all(0 < side < _FARTHEST for side in size) else None


def _labels(entry: dict[str, Any]) -> np.ndarray:
    """The (K, 3) `keypoints`. One that is unlabelled, null or NaN is all zeros."""
    values = np.array(entry.get("keypoints") or [], float)
    if values.size % 3:
        raise ValueError("`keypoints` needs x, y and visibility for each keypoint")
    values = values.reshape(-1, 3)
    known = (abs(values) < _FARTHEST).all(axis=1) & (values[:, 2] > 0)
    return np.where(known[:, None], values, 0).astype(np.float32)


def _drawn_box(entry: dict[str, Any]) -> np.ndarray | None:
    """The corners of `bbox`, unless it is empty."""
    bbox = entry.get("bbox") if "keypoints" in entry else entry["bbox"]
    if not isinstance(bbox, list | None):
        raise ValueError("the box is no list")
    if not bbox:
        return None
    x, y, width, height = map(float, bbox)
    if not all(abs(value) < _FARTHEST for value in (x, y, width, height)):
        raise ValueError("the box is not finite")
    if (corners := _CORNER_MODES.get(_id(entry.get("bbox_mode", 1)))) is None:
        raise ValueError("`bbox_mode` is neither 0 (corners) nor 1")
    xyxy = np.array([x, y, width, height] if corners else [x, y, x + width, y + height], np.float32)
    return xyxy if (xyxy[2:] > xyxy[:2]).all() else None


def _box_round(labels: np.ndarray) -> np.ndarray | None:
    """The box round the labelled keypoints. One point shows no size, and gets the whole frame."""
    if not len(points := labels[labels[:, 2] > 0, :2]):
        return None
    low, high = points.min(axis=0), points.max(axis=0)
    if not (longer := (high - low).max()):
        return np.full(4, np.nan, np.float32)
    margin = np.maximum(longer / 10 - (high - low), 0) / 2  # for points in a line
    return np.r_[low - margin, high + margin]


def _instance(entry: dict[str, Any], file: BoxFile, number: int) -> Box | None:
    """What annotations and results share. An entry that is left out is counted in `file`."""
    category = _id(1 if entry.get("category_id") is None else entry["category_id"])
    file.used[category] += 1
    if str(entry.get("iscrowd") or 0).strip().lower() not in ("0", "0.0", "false"):
        file.left_out["marked as a crowd"] += 1
        return None
    drawn = _drawn_box(entry)
    if (xyxy := _box_round(_labels(entry)) if drawn is None else drawn) is None:
        file.left_out["with neither a box nor a keypoint"] += 1
        return None
    scores = (entry.get(key) for key in ("bbox_score", "score"))
    if not math.isfinite(score := float(next((s for s in scores if s is not None), 1))):
        raise ValueError("the score is not finite")
    area = float(entry["area"]) if isinstance(entry.get("area"), int | float) else math.nan
    own = entry.get("id", number)
    return Box(own, None, None, xyxy, category, file, score, area=area, drawn=drawn is not None)


def _in_order(labels: np.ndarray, count: int, order: list[int]) -> np.ndarray:
    """The `order`ed rows of the `count` labels, where -1 is an unlabelled one."""
    if not len(labels) or max(order) < 0:
        return np.zeros((len(order), 3), np.float32)
    if len(labels) != count:
        raise ValueError(f"it has {len(labels)} keypoints, and its category or the model {count}")
    return np.r_[labels, np.zeros((1, 3), np.float32)][order]


def parse_annotations(
    coco: Any,
    path: Path,
    image_folder: str | Path | None = None,
    keypoints: Sequence[str] | None = None,
) -> Annotations:
    """The contents `coco` of the annotation file `path`, less crowds. See also `fit_boxes`.

    Args:
        image_folder: Default: where `find_images` finds them.
        keypoints: The names of the labels to read. By default no label is read.
    """
    if not isinstance(coco, dict) or not all(
        isinstance(coco.get(key), list) for key in ("images", "annotations")
    ):
        raise InputError(
            f'{path} is not a COCO annotation file: it needs the lists "images" (id, file_name) '
            'and "annotations" (image_id, bbox).'
        )
    needs = (
        "An image needs an id and a file_name; an annotation needs an image_id and a bbox of "
        "[x, y, width, height]."
    )
    file, groups = BoxFile(path), set()
    if not isinstance(categories := coco.get("categories") or [], list):
        raise InputError(f'In {path}, "categories" is no list. Make it one of (id, name).')
    for entry in categories:
        with _reading(path, entry, "A category needs an id, and a list of any keypoints' names."):
            kind = _id(entry["id"])
            if name := str(entry.get("name") or "").strip():
                file.categories[kind] = name
            if entry.get("supercategory") == "none":
                groups.add(kind)
            if keypoints and entry.get("keypoints"):
                file.keypoints[kind] = [str(each) for each in entry["keypoints"]]
    entries: dict[str, tuple[Any, str, Size | None]] = {}
    for entry in coco["images"]:
        with _reading(path, entry, needs):
            image = entry["id"], _name(entry["file_name"]), _size(entry)
            if entries.setdefault(_id(entry["id"]), image)[1:] != image[1:]:
                raise ValueError("another image has this id")
    names = [name for _, name, _ in entries.values()]
    paths = [Path(image_folder, n) for n in names] if image_folder else find_images(path, names)
    images = {image_id: each for (image_id, *_), each in zip(entries.values(), paths)}
    boxes, orders = [], {}
    for number, entry in enumerate(coco["annotations"]):
        with _reading(path, entry, needs):
            if _id(entry["image_id"]) not in entries:
                raise ValueError("no image has this image_id")
            if (box := _instance(entry, file, number)) is None:
                continue
            image_id, name, size = entries[_id(entry["image_id"])]
            box = box._replace(image_id=image_id, path=images[image_id], name=name, size=size)
        if keypoints:
            with _reading(path, entry, "Name each keypoint in `categories`."):
                theirs = file.keypoints.get(box.category, keypoints)
                if box.category not in orders:
                    matches = match_names(keypoints, theirs)
                    orders[box.category] = [-1 if index is None else index for index in matches]
                labels = _in_order(_labels(entry), len(theirs), orders[box.category])
                box = box._replace(keypoints=labels)
        boxes.append(box)
    for kind in groups - set(file.used):  # Roboflow lists the project itself as a category
        file.categories.pop(kind, None)
    return Annotations(images, boxes)


def parse_results(results: list[Any], path: Path, with_keypoints: bool = False) -> list[Box]:
    """The boxes in the contents `results` of the results file `path`. See also `fit_boxes`."""
    needs = (
        "A result needs a bbox of [x, y, width, height], and an image_id, a file_name, or a "
        "video and a frame."
    )
    file, boxes = BoxFile(path), []
    for number, entry in enumerate(results):
        with _reading(path, entry, needs):
            name = entry.get("video") or entry.get("file_name")
            frame = float(entry["frame"]) if entry.get("video") else None
            if frame is not None and not (0 <= frame < 2**31 and frame.is_integer()):
                raise ValueError("frames are whole numbers from 0")
            if (box := _instance(entry, file, number)) is None:
                continue
            if with_keypoints:
                box = box._replace(keypoints=np.array(entry["keypoints"], "f4").reshape(-1, 3))
            if name:
                box = box._replace(path=Path(_name(name)), name=_name(name))
            image_id = entry.get("image_id") if name else _id(entry["image_id"])
            boxes.append(
                box._replace(image_id=image_id, frame=None if frame is None else int(frame))
            )
    return boxes


def read_boxes(path: str | Path, image_folder: str | Path | None = None) -> list[Box]:
    """The boxes of an annotation file, in the pixels of its images. Keypoints are not read.

    Example:
        >>> [box.xyxy.tolist() for box in read_boxes("export/annotations/instances_default.json")]
        [[10.0, 20.0, 40.0, 49.0]]
    """
    found = parse_annotations(read_json(path), Path(path), image_folder)
    sizes = {own: upright_size(found.images[own]) for own in {b.image_id for b in found.boxes}}
    return list(filter(None, fit_boxes(found.boxes, [sizes[b.image_id] for b in found.boxes])))
