"""A first model's error on labelled frames that it never trained on."""

from pathlib import Path
from typing import TypedDict

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from tqdm import trange

from mmpose_sfda.adaptation.follower import Follower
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
    keypoints: dict[str, float | None]  # the mean error of each
    pck: float  # the percentage within a tenth of the body's length
    found: float  # the share of the bodies with half their keypoints within a quarter of that
    present_shown: float  # the share of the labelled keypoints that score enough to be drawn
    absent_hidden: float | None  # the share of the absent ones that do not


def _search(model: Predictor, labels: PreparedLabels, frame: int) -> np.ndarray:
    """The poses that the model finds in a whole frame, in the order of the nearest labels."""
    wanted = labels.xy[labels.frames == frame]
    seen = Follower(model, [None] * len(wanted), min_score=0)(read_image(labels.images[frame]))
    # A body that the model misses counts as a point in the middle of the frame.
    poses = np.full(
        (max(len(seen), len(wanted)), len(model.names), 3), [*labels.sizes[frame] / 2, 0]
    )
    poses[: len(seen)] = np.reshape([each.pose for each in seen.values()], (-1, *poses.shape[1:]))
    apart = np.nanmean(np.linalg.norm(wanted[:, None] - poses[..., :2], axis=-1), axis=-1)
    return poses[linear_sum_assignment(apart)[1]]


def _errors(poses: np.ndarray, labels: PreparedLabels) -> np.ndarray:
    """(N, K) the distance of each keypoint from its label; NaN where it has none."""
    return np.linalg.norm(poses[..., :2] - labels.xy, axis=-1)


def figures(model: Predictor, labels: PreparedLabels) -> tuple[HeldOut, np.ndarray]:
    """How well the model finds the labelled bodies in whole frames, and its (N, K, 3) poses."""
    frames = trange(len(labels.images), desc="Testing", unit="frame", disable=None, delay=1)
    poses = np.concatenate([_search(model, labels, frame) for frame in frames])
    errors, shown = _errors(poses, labels), poses[..., 2] >= LIKELY
    known, absent = np.isfinite(errors), labels.poses[..., 2] == ABSENT
    return HeldOut(
        frames=labels.names,
        error=float(errors[known].mean()),
        median=float(np.median(errors[known])),
        pck=float(100 * (errors < labels.lengths[:, None] / 10)[known].mean()),
        keypoints={
            name: float(own[has].mean()) if has.any() else None
            for name, own, has in zip(model.names, errors.T, known.T)
        },
        found=float((np.nanmedian(errors, axis=1) < labels.lengths / 4).mean()),
        present_shown=float(shown[known].mean()),
        absent_hidden=float(1 - shown[absent].mean()) if absent.any() else None,
    ), poses


def draw(path: Path, model: Predictor, poses: np.ndarray, labels: PreparedLabels) -> None:
    """Write a sheet of some of the poses, from the best to the worst, over their labels."""
    order = np.nanmean(_errors(poses, labels), axis=1).argsort()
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
