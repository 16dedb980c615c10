"""Instances from a COCO annotation file, with or without keypoints."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import read_json


class Box(NamedTuple):
    """One instance."""

    id: Any
    image_id: Any
    path: Path
    xyxy: np.ndarray


def _box(annotation: dict[str, Any], image: dict[str, Any]) -> np.ndarray:
    x, y, width, height = map(float, annotation["bbox"])
    xyxy = np.array([x, y, x + width, y + height], np.float32)
    if not np.isfinite(xyxy).all():
        raise ValueError("the box is not finite")
    if image.get("width") and image.get("height"):  # clipped, as MMPose's own data sets do
        last = np.array([image["width"], image["height"]] * 2, np.float32) - 1
        xyxy = xyxy.clip(0, last)
    return xyxy


def _image_folder(path: Path, name: str) -> Path:
    return path.parent if (path.parent / name).is_file() else path.parent / "images"


def read_boxes(path: str | Path, image_folder: str | Path | None = None) -> list[Box]:
    """The boxes of a COCO file, less crowds and boxes with no area. Keypoints are not read.

    Without `image_folder`, the images lie beside the file or in `images/` beside it.
    """
    path = Path(path)
    coco = read_json(path)
    if not isinstance(coco, dict) or not all(
        isinstance(coco.get(key), list) for key in ("images", "annotations")
    ):
        raise InputError(
            f'{path} is not a COCO annotation file: it needs the lists "images" (id, file_name) '
            'and "annotations" (image_id, bbox).'
        )
    boxes = []
    images: dict[str, Any] = {}
    entry = None
    try:
        for entry in coco["images"]:
            if images.setdefault(str(entry["id"]), entry) != entry:
                raise ValueError("another image has this id")
        for number, entry in enumerate(coco["annotations"]):
            if str(entry["image_id"]) not in images:
                raise ValueError("no image has this image_id")
            image = images[str(entry["image_id"])]
            xyxy = _box(entry, image)
            if int(entry.get("iscrowd") or 0) or (xyxy[2:] <= xyxy[:2]).any():
                continue
            name = image["file_name"].replace("\\", "/")
            image_folder = image_folder or _image_folder(path, name)
            boxes.append(Box(entry.get("id", number), image["id"], Path(image_folder, name), xyxy))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}: cannot use {str(entry)[:200]}: {cause}. An image needs an id and a "
            "file_name; an annotation needs an image_id and a bbox of [x, y, width, height]."
        ) from error
    return boxes
