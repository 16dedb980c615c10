"""A bottom-up model before and after adaptation: the report's figures and pictures."""

from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.adaptation.bottom_up.checking import Check
from mmpose_sfda.adaptation.bottom_up.frames import Frames
from mmpose_sfda.adaptation.bottom_up.predictor import BottomUpPredictor
from mmpose_sfda.adaptation.bottom_up.votes import Warp, matched, tolerances
from mmpose_sfda.apis.bottom_up_labelling import labelled_bodies
from mmpose_sfda.apis.labels import pck_figures
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.visualization.overlays import LIKELY, overlay
from mmpose_sfda.visualization.report import Pictures

_SHOWN, _SIDE = 12, 224


def pck(model: BottomUpPredictor, val: Instances, min_score: float) -> dict[str, Any]:
    """As for a top-down model. Every keypoint of a body that the model misses is wrong."""
    hits, known = [], []
    for image, rows in val.images():
        poses = matched(true := labelled_bodies(rows), model(image, min_score))
        errors = np.linalg.norm(poses[..., :2] - true.poses[..., :2], axis=-1)
        hits.append((errors < tolerances(true.boxes)[:, None]) & (poses[..., 2] >= 0))
        known.append(true.poses[..., 2] > 0)
    return pck_figures(np.concatenate(hits), np.concatenate(known))


def compare_checks(
    checks: dict[str, Check], index: Path, footage: Footage, metainfo: dict[str, Any]
) -> tuple[dict[str, Any], Pictures]:
    """From the checks `before` and `after`, on the `Frames` at `index`."""
    frames = Frames.read(index)
    bodies = np.flatnonzero(np.isin(frames.owners, frames.checked) & frames.sure)

    def place(row: int) -> dict[str, Any]:
        number, frame = frames.places[frames.owners[bodies[row]]].tolist()
        clip = footage.clips[number]
        return dict(file=clip.name, frame=frame if clip.video else None)

    def picture(when: str, row: int) -> np.ndarray:
        box, pose = frames.boxes[bodies[row]].reshape(2, 2), checks[when].poses[row]
        zoom = 0.7 * _SIDE / np.ptp(box, axis=0).max()
        warp = Warp.of(box.mean(axis=0), (_SIDE, _SIDE), zoom, 0, False)
        image = warp.image(read_image(Frames.picture(index, frames.owners[bodies[row]])))
        return overlay(image, warp.points(pose[:, :2]), metainfo, pose[:, 2] >= LIKELY)

    steady = checks["after"].agreement.mean(axis=1)
    worst = steady.argsort(kind="stable")[:_SHOWN].tolist()
    figures = dict(
        confidence={w: c.poses[..., 2].clip(0).mean(axis=0).tolist() for w, c in checks.items()},
        agreement={w: c.agreement.mean(axis=0).tolist() for w, c in checks.items()},
        worth_labelling=[dict(place(row), agreement=float(steady[row])) for row in worst],
    )
    shown = evenly(np.arange(len(bodies)), _SHOWN).tolist()
    pairs = [(place(row), picture("before", row), picture("after", row)) for row in shown]
    return figures, Pictures(pairs, [picture("after", row) for row in worst])
