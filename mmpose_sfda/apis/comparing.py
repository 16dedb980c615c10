"""A model before and after adaptation: figures, pictures, and the frames most worth labelling."""

from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.adaptation.augment import RandomView
from mmpose_sfda.adaptation.datasets.stored_crops import StoredCropDataset
from mmpose_sfda.adaptation.health import agreement
from mmpose_sfda.adaptation.pool import Pool
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.adaptation.probe import Probe
from mmpose_sfda.apis.labels import pck
from mmpose_sfda.geometry.views import Keypoints, View
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.visualization.overlays import LIKELY, overlay
from mmpose_sfda.visualization.report import Pictures

_PROBED, _SHOWN, _HEIGHT = 256, 12, 224


def _picture(model: Predictor, crop: View, found: Keypoints, index: int) -> np.ndarray:
    view = RandomView()(crop, model.adapter.input_size)
    xy = view.to_view(Keypoints(*(part[index, None].cpu() for part in found))).xy[0]
    image = view.images[0].permute(1, 2, 0).byte().numpy()
    shown = found.score[index].cpu().numpy() >= LIKELY
    return overlay(image, xy.numpy(), model.metainfo, shown, _HEIGHT)


def _apart(order: np.ndarray, rows: np.ndarray, footage: Footage) -> list[int]:
    """The first few of `order` that are in different images, or a second apart in a video."""
    chosen: list[int] = []
    for index in order.tolist():
        clip, frame = rows["clip"][index], rows["frame"][index]
        video = footage.clips[clip].video
        near = (rows["clip"][chosen] == clip) & (
            abs(rows["frame"][chosen] - frame) < (video.fps if video else 1)
        )
        if len(chosen) < _SHOWN and not near.any():
            chosen.append(index)
    return chosen


def compare(
    before: Predictor, after: Predictor, footage: Footage, crops: Path, val: Instances | None
) -> tuple[dict[str, Any], Pictures]:
    """The figures on some of a run's `crops` and on `val`, and the report's pictures."""
    dataset = StoredCropDataset(str(crops), before.source.metainfo)
    indices = evenly(np.arange(len(dataset)), _PROBED)
    rows, models = dataset.rows[indices], dict(before=before, after=after)
    probe = Probe(Pool(after, after.reported, dataset, indices))
    views = {when: probe.predictions(model.reported) for when, model in models.items()}
    agreed = {when: agreement(found, probe.tolerance).cpu() for when, found in views.items()}

    def place(index: int) -> dict[str, Any]:
        clip = footage.clips[rows["clip"][index]]
        return dict(file=clip.name, frame=int(rows["frame"][index]) if clip.video else None)

    def picture(when: str, index: int) -> np.ndarray:
        crop = View(*(part[None] for part in dataset[int(indices[index])]["view"]))
        return _picture(after, crop, views[when][0], index)

    steady = agreed["after"].mean(dim=1).numpy()
    worst = _apart(steady.argsort(kind="stable"), rows, footage)
    shown = evenly(np.arange(len(indices)), _SHOWN).tolist()
    figures = dict(
        confidence={when: found[0].score.mean(dim=0).tolist() for when, found in views.items()},
        agreement={when: each.mean(dim=0).tolist() for when, each in agreed.items()},
        worth_labelling=[dict(place(i), agreement=float(steady[i])) for i in worst],
        val={when: pck(model, val) for when, model in models.items()} if val else None,
    )
    if val:
        footage.skipped.update(val.footage.skipped)
    pairs = [(place(i), picture("before", i), picture("after", i)) for i in shown]
    return figures, Pictures(pairs, [picture("after", i) for i in worst])
