"""Simulated changes of camera and of detector, applied to a copy of a folder of real images."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.images import read_image, write_image

type Random = np.random.Generator


def low_light(image: np.ndarray, random: Random) -> np.ndarray:
    """A quarter of the brightness, with shot noise and read noise."""
    dim = 0.25 * image.astype(np.float32)
    return dim + random.normal(size=dim.shape) * np.sqrt(0.5 * dim + 9)


def blurred(image: np.ndarray, random: Random) -> np.ndarray:
    """Out of focus (sigma 2 px), then JPEG at quality 15."""
    soft = cv2.GaussianBlur(image, (0, 0), 2.0)
    return cv2.imdecode(cv2.imencode(".jpg", soft, [cv2.IMWRITE_JPEG_QUALITY, 15])[1], 1)


def inverted(image: np.ndarray, random: Random) -> np.ndarray:
    """Grey, with black and white exchanged."""
    return 255 - cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def mesh(image: np.ndarray, random: Random) -> np.ndarray:
    """Behind a grey wire fence: diagonal lines 2 px wide, every 14 px."""
    y, x = np.indices(image.shape[:2]) + random.integers(14, size=(2, 1, 1))
    return np.where(np.atleast_3d(np.minimum((x + y) % 14, (x - y) % 14) < 2), 150.0, image)


def false_colours(image: np.ndarray, random: Random) -> np.ndarray:
    """Grey levels as the colours of a thermal camera's display."""
    return cv2.applyColorMap(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLORMAP_JET)


def noise(image: np.ndarray, random: Random) -> np.ndarray:
    """Nothing of the image is left."""
    return random.uniform(0, 255, image.shape)


def jitter(box: list[float], random: Random) -> list[float]:
    """A detector's box: each side moves by a tenth of the size (one standard deviation)."""
    corner, size = np.array(box[:2]), np.array(box[2:])
    near, far = random.normal(0, 0.1, (2, 2)).clip(-0.3, 0.3) * size
    return [*(corner + near).tolist(), *(size + far - near).tolist()]


# The name of each simulated target: the real one that it is made of, and the change.
SHIFTS: dict[str, tuple[str, Callable[[Any, Random], Any]]] = {
    "low_light": ("lsp", low_light),
    "blurred": ("lsp", blurred),
    "inverted": ("lsp", inverted),
    "mesh": ("lsp", mesh),
    "false_colours": ("lsp", false_colours),
    "jittered": ("buffy", jitter),
    "noise": ("lsp", noise),
}


def target_folder(name: str, data: Path, made: Path) -> Path:
    """The folder of a target. A simulated one is made under `made`, once."""
    if name not in SHIFTS:
        return data / name
    folder, (real, change) = made / name, SHIFTS[name]
    if (folder / "val.json").exists():
        return folder
    random = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for split in ("unlabelled.json", "val.json"):
        coco = read_json(data / real / split)
        for image in coco["images"]:
            original = data / real / "images" / image["file_name"]
            if change is jitter:
                shutil.copyfile(original, folder / "images" / original.name)
                continue
            image["file_name"] = f"{original.stem}.png"
            if not (path := folder / "images" / image["file_name"]).exists():
                changed = change(read_image(original), random)
                write_image(path, changed.round().clip(0, 255).astype(np.uint8))
        if change is jitter:
            for annotation in coco["annotations"]:
                annotation["bbox"] = jitter(annotation["bbox"], random)
        write_json(folder / split, coco)
    return folder
