"""A model's poses for a user's footage."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from tqdm import tqdm

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis.boxes import BoxOptions, Categories, find_instances
from mmpose_sfda.apis.inference import run_model
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.io.instances import Instances
from mmpose_sfda.io.predictions import Predictions, write_deeplabcut, write_results, write_times
from mmpose_sfda.io.results import check_unused, mark_results, write_summary
from mmpose_sfda.io.videos import Video, read_frames, video_writer
from mmpose_sfda.skeletons.names import is_human
from mmpose_sfda.visualization.overlays import overlay_all

Inputs = str | Path | Sequence[str | Path]


class VideoSummary(TypedDict):
    """What a summary says of one video or TIFF stack."""

    frames: int  # one past the last frame's number
    fps: float | None  # None if the file does not say
    size: list[int]  # width and height
    duration: float | None  # in seconds
    dropped: list[list[int]]  # the first and last number of each run of dropped frames


class PredictSummary(TypedDict):
    """What `predict` returns, and writes to `summary.json`."""

    version: int
    keypoints: list[str]  # their names, in the results' order
    links: list[list[int]]  # the skeleton, as pairs of indices
    root: str  # the folder that `images` and `videos` are named from
    images: list[str]
    videos: dict[str, VideoSummary]
    instances: int  # how many poses there are
    boxes: list[str]  # where they came from, in words
    skipped: dict[str, str]  # why each file was left out, whole or in part, by its path
    seconds: dict[str, float]  # by stage


def as_list(inputs: Inputs) -> list[str | Path]:
    """One input or several, as a list."""
    return [inputs] if isinstance(inputs, str | Path) else list(inputs)


def _write_overlay(
    path: Path, predictions: Predictions, index: int, metainfo: dict[str, Any]
) -> None:
    clip, spans = predictions.instances.footage.clips[index], predictions.frames_of(index)
    video = cast(Video, clip.video)
    numbers = tqdm(video.numbers, desc="Drawing", unit="frame", disable=None)
    images = read_frames(clip.path, video.numbers, video)
    with video_writer(path, video.fps) as write:
        for number, seconds, image in zip(numbers, video.times, images):
            if image is not None:
                poses = predictions.keypoints[spans.get(number, slice(0))]
                write(overlay_all(image, poses, metainfo), seconds)


def write_predictions(
    folder: Path, model: Predictor, predictions: Predictions, csv: bool, video: bool
) -> None:
    """`predictions.json` and, on request, tables and an overlay for each video.

    An overlay that fails is noted among the footage's `skipped`.
    """
    write_results(folder / "predictions.json", predictions)
    footage = predictions.instances.footage
    stems = {n: folder / "videos" / clip.name for n, clip in enumerate(footage.clips) if clip.video}
    for index, stem in stems.items() if csv else ():
        write_deeplabcut(Path(f"{stem}.csv"), predictions, index, model.names)
        write_times(Path(f"{stem}.times.tsv"), footage.clips[index])
    for index, stem in stems.items() if video else ():
        path = Path(f"{stem}.overlay.mp4")
        try:
            _write_overlay(path, predictions, index, model.metainfo)
        except Exception as error:  # whatever the cause, the poses took too long to lose
            footage.skipped[str(path)] = f"The overlay {path} was not written. {error}"


def _describe_video(video: Video) -> VideoSummary:
    return VideoSummary(
        frames=video.frames,
        fps=video.fps or None,
        size=list(video.size),
        duration=round(float(video.time_of(video.frames)), 6) if video.fps else None,
        dropped=video.gaps,
    )


def describe_inputs(instances: Instances, origins: list[str]) -> dict[str, Any]:
    """What a summary says of the footage."""
    clips = instances.footage.clips
    return dict(
        root=str(instances.footage.root),
        images=[clip.name for clip in clips if not clip.video],
        videos={clip.name: _describe_video(clip.video) for clip in clips if clip.video},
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
    boxes: str | Path | None = None,
    detector: Sequence[str | Path] | None = None,
    categories: Categories | None = None,
    min_score: float = 0.3,
    csv: bool = False,
    video: bool = False,
    device: str | None = None,
) -> PredictSummary:
    """Write a top-down model's poses for images, videos and COCO files into the new folder `out`.

    Args:
        config: An MMPose config file, or `"mmpose::<its path under configs/>"`.
        checkpoint: The model's weights.
        inputs: Folders, images, videos, TIFF stacks and COCO files.
        boxes: A COCO annotation or results file, or `"whole"` for whole frames.
        detector: The config and checkpoint of an MMDetection model that finds the boxes.
        categories: Which of several categories to take, by name or id. Default: `person`.
        min_score: Boxes under this score are dropped.
        csv: Also write DeepLabCut's table for each video, with its frames' times beside it.
        video: Also write each video with the poses drawn on it.
        device: `"cpu"` or `"cuda:N"`. Default: a GPU if there is one.

    Returns:
        The contents of `summary.json`. The poses are in `predictions.json` beside it.

    Example:
        >>> summary = predict("config.py", "model.pth", "clip.mp4", "poses", boxes="whole")
        >>> summary["instances"], summary["videos"]["clip.mp4"]["fps"]
        (250, 25.0)
    """
    options = BoxOptions(boxes, detector, categories, min_score)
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
    written = write_summary(folder, dict(**model.layout, **summary, seconds=seconds))
    return cast(PredictSummary, written)
