"""Skeletons drawn on BGR images, and sheets of such images."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import cv2
import numpy as np

_CAPTION_HEIGHT, _GAP = 26, 4
LIKELY = 0.2  # the score from which a keypoint is drawn


def resized(image: np.ndarray, height: int) -> np.ndarray:
    """A copy of `image` at `height`, in the same shape."""
    return cv2.resize(image, (max(1, round(image.shape[1] * height / len(image))), height))


def outline(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A copy of `image` with an (x1, y1, x2, y2) box on it."""
    corners = box.reshape(2, 2).round().astype(int).tolist()
    return cv2.rectangle(image.copy(), *corners, (0, 255, 255), max(1, len(image) // 200))


def overlay(
    image: np.ndarray,
    xy: np.ndarray,
    metainfo: dict[str, Any],
    shown: np.ndarray | None = None,
    height: int | None = None,
) -> np.ndarray:
    """A copy of `image`, resized to `height`, with the `shown` ones of (K, 2) keypoints on it.

    `metainfo` is a data set's parsed one, which has the links and colours.
    """
    zoom = height / len(image) if height else 1.0
    image = resized(image, height or len(image))
    return draw_pose(image, (xy + 0.5) * zoom - 0.5, metainfo, shown)


def overlay_all(
    image: np.ndarray,
    poses: Iterable[np.ndarray],
    metainfo: dict[str, Any],
    tracks: Sequence[int] = (),
    height: int = 1080,
) -> np.ndarray:
    """A copy of `image`, at most `height` high, with the likely keypoints of (K, 3) poses.

    Each pose has the number of its track above it, if `tracks` are given.
    """
    small = resized(image, min(height, len(image)))
    for pose, track in zip_longest(poses, tracks):
        xy, shown = (pose[:, :2] + 0.5) * (len(small) / len(image)) - 0.5, pose[:, 2] >= LIKELY
        draw_pose(small, xy, metainfo, shown)
        if track is not None and shown.any():
            _draw_number(small, track, np.array([np.median(xy[shown, 0]), xy[shown, 1].min()]))
    return small


def _draw_number(image: np.ndarray, number: int, above: np.ndarray) -> None:
    scale = max(0.5, len(image) / 900)
    (width, height), _ = cv2.getTextSize(str(number), cv2.FONT_HERSHEY_SIMPLEX, scale, 2)
    corner = (above - [width / 2, 10]).clip([0, height], np.array(image.shape[1::-1]) - [width, 0])
    rgb = colorsys.hsv_to_rgb(0.15 + number * 0.618, 0.8, 255)  # the golden angle parts neighbours
    x, y = corner.astype(int).tolist()
    cv2.rectangle(image, (x - 2, y - height - 2), (x + width + 2, y + 3), rgb[::-1], -1)
    cv2.putText(image, str(number), (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, 0, 1, cv2.LINE_AA)


def draw_pose(
    image: np.ndarray, xy: np.ndarray, metainfo: dict[str, Any], shown: np.ndarray | None
) -> np.ndarray:
    """Draw on `image` itself."""
    shown = np.isfinite(xy).all(axis=1) & (True if shown is None else shown)
    points = np.nan_to_num(xy).clip(-1e5, 1e5).round().astype(int).tolist()
    for (start, end), rgb in zip(metainfo["skeleton_links"], metainfo["skeleton_link_colors"]):
        if shown[start] and shown[end]:
            cv2.line(image, points[start], points[end], [*map(int, rgb[::-1])], 2, cv2.LINE_AA)
    for index in np.flatnonzero(shown):
        color = [*map(int, metainfo["keypoint_colors"][index][::-1])]
        cv2.circle(image, points[index], 4, (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(image, points[index], 3, color, -1, cv2.LINE_AA)
    return image


def sheet(rows: Mapping[str, Sequence[np.ndarray]]) -> np.ndarray:
    """Rows of images of one height, each row under its caption."""
    strips = []
    for caption, tiles in rows.items():
        width = max(sum(tile.shape[1] + _GAP for tile in tiles) + _GAP, 10 * len(caption))
        strip = np.full((_CAPTION_HEIGHT + len(tiles[0]) + _GAP, width, 3), 255, np.uint8)
        cv2.putText(strip, caption, (_GAP, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 0, 1, cv2.LINE_AA)
        left = _GAP
        for tile in tiles:
            strip[_CAPTION_HEIGHT:-_GAP, left : left + tile.shape[1]] = tile
            left += tile.shape[1] + _GAP
        strips.append(strip)
    return stack(strips)


def stack(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Pictures one under another, on white."""
    width = max(picture.shape[1] for picture in pictures)
    return np.concatenate(
        [
            np.pad(p, [(0, 0), (0, width - p.shape[1]), (0, 0)], constant_values=255)
            for p in pictures
        ]
    )
