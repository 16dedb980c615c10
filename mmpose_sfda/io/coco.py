"""Instances from COCO's two kinds of file: annotations, and the results of a model."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import read_json
from mmpose_sfda.skeletons.names import match_names


class Box(NamedTuple):
    """One instance."""

    id: Any
    image_id: Any
    path: Path | None  # a result may name its image by `image_id` alone
    xyxy: np.ndarray
    category: str  # its name, or else its id
    score: float = 1.0
    frame: int | None = None  # where `path` is a video
    keypoints: np.ndarray | None = None  # (K, 3); read only on request
    category_id: int = 1


class Annotations(NamedTuple):
    """An annotation file."""

    images: dict[Any, Path]  # by id
    boxes: list[Box]


def _box(annotation: dict[str, Any], image: dict[str, Any]) -> np.ndarray:
    x, y, width, height = map(float, annotation["bbox"])
    with np.errstate(over="ignore"):
        xyxy = np.array([x, y, x + width, y + height], np.float32)
    if not np.isfinite(xyxy).all():
        raise ValueError("the box is not finite")
    if image.get("width") and image.get("height"):  # clipped, as MMPose's own data sets do
        last = np.array([image["width"], image["height"]] * 2, np.float32) - 1
        xyxy = xyxy.clip(0, last)
    return xyxy


def _is_usable(entry: dict[str, Any], xyxy: np.ndarray) -> bool:
    return not int(entry.get("iscrowd") or 0) and bool((xyxy[2:] > xyxy[:2]).all())


def _score(entry: dict[str, Any]) -> float:
    score = float(entry.get("bbox_score", entry.get("score", 1)))
    if not math.isfinite(score):
        raise ValueError("the score is not finite")
    return score


def _category_id(entry: dict[str, Any]) -> int:
    text = str(entry.get("category_id"))
    return int(text) if text.isdecimal() and len(text) < 19 else 1


def _name(text: str) -> PurePosixPath:
    return PurePosixPath(text.replace("\\", "/"))


@contextlib.contextmanager
def _reading(path: Path, entry: Any, needs: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: cannot use {str(entry)[:200]}: {cause}. {needs}") from error


def _keypoints(
    entry: dict[str, Any], category: dict[str, Any], names: Sequence[str], path: Path
) -> np.ndarray:
    """(K, 3) in the order of `names`. A keypoint that the file lacks is unlabelled."""
    theirs = category.get("keypoints") or names
    values = np.array(entry.get("keypoints") or [0] * 3 * len(theirs), np.float32)
    if values.size != 3 * len(theirs) or not np.isfinite(values).all():
        raise ValueError(f"`keypoints` needs 3 finite numbers for each of {len(theirs)} keypoints")
    order = match_names(names, theirs)
    if all(index is None for index in order):
        raise InputError(
            f"{path} names none of the model's keypoints. In `categories`, use: {', '.join(names)}."
        )
    rows = np.concatenate([values.reshape(-1, 3), np.zeros((1, 3), np.float32)])
    return rows[[-1 if index is None else index for index in order]]


def parse_annotations(
    coco: Any,
    path: Path,
    image_folder: str | Path | None = None,
    keypoints: Sequence[str] | None = None,
) -> Annotations:
    """The contents `coco` of the annotation file `path`, less crowds and boxes with no area.

    Args:
        image_folder: Default: the images lie beside the file, or in `images/` beside it.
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
    with _reading(path, "`categories`", "Each needs an id."):
        categories = {str(each["id"]): each for each in coco.get("categories") or []}
    entries: dict[str, Any] = {}
    images, boxes = {}, []
    for entry in coco["images"]:
        with _reading(path, entry, needs):
            if entries.setdefault(str(entry["id"]), entry) != entry:
                raise ValueError("another image has this id")
            name = _name(entry["file_name"])
            beside = not image_folder and (path.parent / name).is_file()
            folder = path.parent if beside else image_folder or path.parent / "images"
            images[entry["id"]] = Path(folder, name)
    for number, entry in enumerate(coco["annotations"]):
        with _reading(path, entry, needs):
            if (image := entries.get(str(entry["image_id"]))) is None:
                raise ValueError("no image has this image_id")
            if not _is_usable(entry, xyxy := _box(entry, image)):
                continue
            kind = str(entry.get("category_id", 1))
            category = categories.get(kind, {})
            box = Box(
                entry.get("id", number),
                image["id"],
                images[image["id"]],
                xyxy,
                str(category.get("name", kind)),
                _score(entry),
                keypoints=_keypoints(entry, category, keypoints, path) if keypoints else None,
                category_id=_category_id(entry),
            )
            boxes.append(box)
    return Annotations(images, boxes)


def parse_results(results: list[Any], path: Path, with_keypoints: bool = False) -> list[Box]:
    """The boxes in the contents `results` of the results file `path`."""
    needs = (
        "A result needs a bbox of [x, y, width, height], and an image_id, a file_name, or a "
        "video and a frame."
    )
    boxes = []
    for number, entry in enumerate(results):
        with _reading(path, entry, needs):
            name = entry.get("video") or entry.get("file_name")
            frame = int(entry["frame"]) if entry.get("video") else None
            if frame is not None and not 0 <= frame < 2**31:
                raise ValueError("frames count from 0")
            box = Box(
                number,
                entry.get("image_id") if name else entry["image_id"],
                Path(_name(name)) if name else None,
                _box(entry, {}),
                str(entry.get("category_id", 1)),
                _score(entry),
                frame,
                np.array(entry["keypoints"], np.float32).reshape(-1, 3) if with_keypoints else None,
                _category_id(entry),
            )
            if _is_usable(entry, box.xyxy):
                boxes.append(box)
    return boxes


def read_boxes(path: str | Path, image_folder: str | Path | None = None) -> list[Box]:
    """The boxes of an annotation file. Keypoints are not read."""
    return parse_annotations(read_json(path), Path(path), image_folder).boxes
