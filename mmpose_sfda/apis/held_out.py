"""A first model's error on labelled frames that it never trained on."""

from pathlib import Path
from typing import TypedDict

import cv2
import numpy as np
import torch
from torch.utils.data import default_collate
from tqdm import tqdm

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.io.images import read_image, write_image
from mmpose_sfda.io.labels.base import ABSENT
from mmpose_sfda.io.labels.prepared import PreparedLabels
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.visualization.overlays import LIKELY, draw_pose, sheet

_SHOWN, _TILE = 6, 256


class HeldOut(TypedDict):
    """How far a model's keypoints are from the labels. Errors are in the pictures' pixels."""

    frames: list[str]
    error: float  # the mean, over all labelled keypoints whatever their score
    median: float
    pck: float  # the percentage within a tenth of the body's length
    keypoints: dict[str, float | None]  # the mean error of each
    present_shown: float  # the share of the labelled keypoints that score enough to be drawn
    absent_hidden: float | None  # the share of the absent ones that do not


def poses_in(model: Predictor, labels: PreparedLabels) -> np.ndarray:
    """(N, K, 3) the model's pose for each labelled body."""
    cropper, boxes, poses = model.cropper(), labels.boxes, []
    for frame, path in enumerate(tqdm(labels.images, "Testing", unit="frame", disable=None)):
        image = read_image(path)
        crops = [cropper(dict(img=image, bbox=box[None])) for box in boxes[labels.frames == frame]]
        found = model.predict(default_collate(crops))
        poses.append(torch.cat([found.xy, found.score[..., None]], dim=-1).numpy())
    return np.concatenate(poses)


def errors_of(poses: np.ndarray, labels: PreparedLabels) -> np.ndarray:
    """(N, K) the distance of each keypoint from its label; NaN where it has none."""
    return np.linalg.norm(poses[..., :2] - labels.xy, axis=-1)


def figures(poses: np.ndarray, labels: PreparedLabels, names: list[str]) -> HeldOut:
    """How well (N, K, 3) poses fit their labels."""
    errors, shown = errors_of(poses, labels), poses[..., 2] >= LIKELY
    known, absent = np.isfinite(errors), labels.poses[..., 2] == ABSENT
    return HeldOut(
        frames=labels.names,
        error=float(errors[known].mean()),
        median=float(np.median(errors[known])),
        pck=float(100 * (errors < labels.lengths[:, None] / 10)[known].mean()),
        keypoints={
            name: float(own[has].mean()) if has.any() else None
            for name, own, has in zip(names, errors.T, known.T)
        },
        present_shown=float(shown[known].mean()),
        absent_hidden=float(1 - shown[absent].mean()) if absent.any() else None,
    )


def draw(path: Path, model: Predictor, poses: np.ndarray, labels: PreparedLabels) -> None:
    """Write a sheet of some of the poses, from the best to the worst, over their labels."""
    order = np.nanmean(errors_of(poses, labels), axis=1).argsort()
    tiles = []
    for body in [*evenly(order[:-1], _SHOWN - 1), order[-1]]:
        zoom = _TILE / (1.5 * max(labels.lengths[body], 1))
        offset = _TILE / 2 - zoom * labels.centres[body]
        image = read_image(labels.images[labels.frames[body]])
        tile = cv2.warpAffine(image, np.c_[zoom * np.eye(2), offset], (_TILE, _TILE))
        draw_pose(
            tile, zoom * poses[body, :, :2] + offset, model.metainfo, poses[body, :, 2] >= LIKELY
        )
        for point in zoom * labels.xy[body] + offset:
            if np.isfinite(point).all():
                cv2.drawMarker(tile, point.round().astype(int).tolist(), (0, 0, 255), markerSize=9)
        tiles.append(tile)
    write_image(
        path, sheet({"Held-out bodies, from good to worst. Red crosses are labels.": tiles})
    )
