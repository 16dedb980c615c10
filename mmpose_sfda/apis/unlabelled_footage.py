"""The last stage of `train`: adapt the first model to footage that has no labels."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mmpose_sfda.adaptation.follower import Follower
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis import held_out
from mmpose_sfda.apis.adapting import adapt
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import write_json
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.labels.prepared import PreparedLabels
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.skeletons.layout import Layout

_FRAMES, _RUN = 400, 20  # at most so many frames are used, in runs of about so many
_CHECKED = 40  # labelled frames
_WORSE, _FEWER = 1.2, 0.1  # a ratio of errors, and a fall in a share


def _some_frames(footage: Footage) -> list[tuple[int, int]]:
    """Sorted (clip, frame) pairs, in short runs that are spread over the footage."""
    runs = [
        (n, run)
        for n, clip in enumerate(footage.clips)
        for run in np.array_split(clip.numbers, max(1, len(clip.numbers) // _RUN))
    ]
    count = _FRAMES * len(runs) // sum(len(run) for _, run in runs)
    chosen = evenly(np.arange(len(runs)), count)
    return [(runs[n][0], frame) for n in chosen for frame in runs[n][1].tolist()]


def _boxes(model: Predictor, footage: Footage, bodies: int) -> list[dict[str, Any]]:
    """COCO results for some frames, so that long footage takes no longer than short."""
    found, wanted, last = [], _some_frames(footage), None
    frames = tqdm(footage.read(wanted), "Finding bodies", len(wanted), unit="frame", disable=None)
    for n, frame, image in frames:
        if last != (n, frame - 1):
            follow = Follower(model, [None] * bodies)
        clip, last = footage.clips[n], (n, frame)
        place = dict(video=clip.name, frame=frame) if clip.video else dict(file_name=clip.name)
        for box, _ in follow(image).values():
            corners = box.reshape(2, 2).clip(0, image.shape[1::-1])
            found.append(
                dict(place, bbox=[*corners[0].tolist(), *np.ptp(corners, axis=0).tolist()])
            )
    return found


def _forgets(before: Predictor, after: Predictor, labels: PreparedLabels) -> bool:
    """Whether `after` does clearly worse on frames that both were trained on."""
    some = labels.only(evenly(np.arange(len(labels.images)), _CHECKED))
    first, second = (held_out.figures(model, some)[0] for model in (before, after))
    shares = [(each["found"], each["absent_hidden"] or 0) for each in (first, second)]
    return second["error"] > _WORSE * first["error"] or np.subtract(*shares).max() > _FEWER


def adapt_first_model(
    folder: Path,
    labels: PreparedLabels,
    footage: Footage,
    inputs: list[str | Path],
    steps: int,
    seed: int,
) -> tuple[Path, dict[str, Any]]:
    """Adapt the model in `folder`, or go on with that. Its `labels` keep teaching it.

    Returns:
        The weights to use, and whether they are `adapted`, with the `verdict` in words.
    """
    config, weights, out = folder / "config.py", folder / "model.pth", folder / "adapt"
    model, boxes, labelled = Predictor(config, weights), folder / "boxes.json", folder / "coco.json"
    if not boxes.exists():
        labels.write_coco(labelled, Layout.listed(model.names))
        if not (found := _boxes(model, footage, labels.most_bodies)):
            return weights, dict(adapted=False, verdict="The model finds no body in the footage.")
        write_json(boxes, found)
    try:
        options: dict[str, Any] = dict(iters=steps, seed=seed, resume=True)
        done = adapt(config, weights, inputs, out, boxes=boxes, labelled=labelled, **options)
    except InputError as error:  # the first model took too long to lose
        return weights, dict(adapted=False, verdict=f"Adapting failed. {error}")
    shutil.copy(out / "report.html", folder.parent / "footage.html")
    if not done["adapted"]:
        return weights, dict(adapted=False, verdict=done["verdict"])
    if _forgets(model, Predictor(config, out / "adapted.pth"), labels):
        verdict = "The adapted model did worse on the labelled frames, so the first one is kept."
        return weights, dict(adapted=False, verdict=verdict)
    return out / "adapted.pth", dict(adapted=True, verdict=done["verdict"])
