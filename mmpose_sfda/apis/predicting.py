"""A model's poses for a user's footage."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.boxes import BoxOptions, find_instances
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import Footage, find_footage
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.predictions import Predictions, write_deeplabcut, write_results
from mmpose_sfda.io.results import check_unused, mark_results, write_summary
from mmpose_sfda.io.videos import read_frames, video_writer
from mmpose_sfda.skeletons.names import is_human
from mmpose_sfda.visualization.overlays import overlay_all

Inputs = str | Path | Sequence[str | Path]
_BATCH = 32


def as_list(inputs: Inputs) -> list[str | Path]:
    """One input or several, as a list."""
    return [inputs] if isinstance(inputs, str | Path) else list(inputs)


def nothing_decodes(footage: Footage) -> InputError:
    """The error for footage of which no frame can be read."""
    return InputError(f"None of the inputs can be read. {next(iter(footage.skipped.values()))}")


def run_model(model: Predictor, instances: Instances, title: str = "Predicting") -> Predictions:
    """The poses of those instances whose frames decode."""
    rows, poses = [], []
    with tqdm(desc=title, total=len(instances), unit="crop", disable=None) as bar:
        for some, crops in model.cropper().batches(instances, _BATCH):
            found = model.predict(crops)
            rows.append(some)
            poses.append(torch.cat([found.xy, found.score[..., None]], dim=-1).numpy())
            bar.update(len(some))
    if not rows:
        raise nothing_decodes(instances.footage)
    return Predictions(Instances(instances.footage, np.concatenate(rows)), np.concatenate(poses))


def write_predictions(
    folder: Path, model: Predictor, predictions: Predictions, csv: bool, video: bool
) -> None:
    """`predictions.json` and, on request, a table and an overlay for each video."""
    write_results(folder / "predictions.json", predictions)
    for index, clip in enumerate(predictions.instances.footage.clips):
        if not clip.video or not (csv or video):
            continue
        poses, stem = predictions.of_clip(index), folder / "videos" / clip.name
        if csv:
            write_deeplabcut(Path(f"{stem}.csv"), poses, clip.frames, model.names)
        if video:
            numbers = tqdm(range(clip.frames), desc="Drawing", unit="frame", disable=None)
            with video_writer(Path(f"{stem}.overlay.mp4"), clip.video.fps) as write:
                for number, image in enumerate(read_frames(clip.path, numbers)):
                    if image is not None:
                        write(overlay_all(image, poses.get(number, ()), model.metainfo))


def describe_inputs(instances: Instances, origins: list[str]) -> dict[str, Any]:
    """What a summary says of the footage."""
    clips = instances.footage.clips
    return dict(
        root=str(instances.footage.root),
        images=[clip.name for clip in clips if not clip.video],
        videos={
            clip.name: dict(frames=v.frames, fps=v.fps or None, size=v.size)
            for clip in clips
            if (v := clip.video)
        },
        instances=len(instances),
        boxes=origins,
        skipped=instances.footage.skipped,
    )


@isolated()
def predict(
    config: str | Path,
    checkpoint: str | Path,
    inputs: Inputs,
    out: str | Path,
    *,
    csv: bool = False,
    video: bool = False,
    device: str | None = None,
    **box_options: Any,
) -> dict[str, Any]:
    """Write a top-down model's poses for images, videos and COCO files into the new folder `out`.

    Args:
        csv: Also write DeepLabCut's table for each video.
        video: Also write each video with the poses drawn on it.
        device: `"cpu"` or `"cuda:N"`. Default: a GPU if there is one.
        box_options: The fields of `BoxOptions`.

    Returns:
        The contents of `summary.json`.
    """
    options = BoxOptions(**box_options)
    check_unused(out)
    with on_device(device):
        model = Predictor(config, checkpoint)
        start = time.perf_counter()
        footage = find_footage(as_list(inputs))
        instances, origins = find_instances(footage, options, is_human(model.names))
        found = time.perf_counter()
        predictions = run_model(model, instances)
        folder = mark_results(check_unused(out))
        write_predictions(folder, model, predictions, csv, video)
    seconds = dict(boxes=found - start, prediction=time.perf_counter() - found)
    summary = describe_inputs(predictions.instances, origins)
    return write_summary(folder, dict(**model.layout, **summary, seconds=seconds))
