"""A model's poses for a user's footage."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np
from tqdm import tqdm

from mmpose_sfda.apis.box_options import Boxes, BoxOptions, Categories, FirstBoxes
from mmpose_sfda.apis.finding import Finding
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.models import Model, choose_model
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.footage import find_footage
from mmpose_sfda.io.predictions import TrackedPoses, write_results
from mmpose_sfda.io.results import check_unused, mark_results, write_summary
from mmpose_sfda.io.track_files import TRACK_FORMATS, VideoPoses, check_writable, write_times
from mmpose_sfda.io.videos import Video, read_frames, video_writer
from mmpose_sfda.visualization.overlays import overlay_all

Inputs = str | Path | Sequence[str | Path]


class VideoSummary(TypedDict):
    """What a summary says of one video or TIFF stack."""

    frames: int  # one past the last frame's number
    fps: float | None  # None if the file does not say
    size: list[int]  # width and height
    duration: float | None  # in seconds
    dropped: list[list[int]]  # the first and last number of each run of dropped frames
    cuts: list[int]  # the frames that begin a new shot
    tracks: int  # how many ids its bodies have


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


@dataclass(frozen=True)
class VideoResults:
    """What is written of each video, beside its poses in `predictions.json`. See `predict`."""

    csv: bool = False
    h5: bool = False
    slp: bool = False
    video: bool = False

    def __post_init__(self) -> None:
        for suffix in self.formats:
            check_writable(suffix)

    def __bool__(self) -> bool:
        return bool(self.formats or self.video)

    @property
    def formats(self) -> list[str]:
        """The suffixes of the files of poses."""
        return [suffix for suffix in TRACK_FORMATS if getattr(self, suffix)]


def as_list(inputs: Inputs) -> list[str | Path]:
    """One input or several, as a list."""
    return [inputs] if isinstance(inputs, str | Path) else list(inputs)


def required(inputs: Inputs | None, out: str | Path | None) -> tuple[list[str | Path], str | Path]:
    """The two arguments that have a default only because the model's, before them, need one."""
    if inputs is None or out is None:
        raise InputError("Give `inputs` and `out`. After `model`, name them: inputs=..., out=...")
    return as_list(inputs), out


def _write_overlay(path: Path, poses: VideoPoses, metainfo: dict[str, Any]) -> None:
    video = cast(Video, poses.clip.video)
    numbers = tqdm(video.numbers, desc="Drawing", unit="frame", disable=None, delay=1)
    images, several = read_frames(poses.clip.path, video.numbers, video), poses.tracks.any()
    with video_writer(path, video.fps) as write:
        for number, seconds, image in zip(numbers, video.times, images):
            if image is not None:
                rows = slice(*np.searchsorted(poses.frames, [number, number + 1]))
                tracks = poses.tracks[rows].tolist() if several else ()
                write(overlay_all(image, poses.keypoints[rows], metainfo, tracks), seconds)


def write_predictions(
    folder: Path, model: Model, predictions: TrackedPoses, wanted: VideoResults
) -> None:
    """`predictions.json` and, on request, tables and an overlay for each video.

    An overlay that fails is noted among the footage's `skipped`.
    """
    write_results(folder / "predictions.json", predictions)
    footage = predictions.instances.footage
    videos = {
        folder / "videos" / clip.name: VideoPoses.of(predictions, index, model.layout)
        for index, clip in enumerate(footage.clips)
        if clip.video
    }
    for stem, poses in videos.items() if wanted.formats else ():
        for suffix in wanted.formats:
            TRACK_FORMATS[suffix].write(Path(f"{stem}.{suffix}"), poses)
        write_times(Path(f"{stem}.times.tsv"), poses)
    for stem, poses in videos.items() if wanted.video else ():
        path = Path(f"{stem}.overlay.mp4")
        try:
            _write_overlay(path, poses, model.metainfo)
        except Exception as error:  # whatever the cause, the poses took too long to lose
            footage.skipped[str(path)] = f"The overlay {path} was not written. {error}"


def _describe_video(predictions: TrackedPoses, index: int) -> VideoSummary:
    video = cast(Video, predictions.instances.footage.clips[index].video)
    return VideoSummary(
        frames=video.frames,
        fps=video.fps or None,
        size=list(video.size),
        duration=round(float(video.time_of(video.frames)), 6) if video.fps else None,
        dropped=video.gaps,
        cuts=predictions.cuts.get(index, []),
        tracks=len(np.unique(predictions.tracks[predictions.instances.of_clip(index)])),
    )


def describe_results(predictions: TrackedPoses, origins: list[str]) -> dict[str, Any]:
    """What a summary says of the footage and its poses."""
    footage = predictions.instances.footage
    videos = {clip.name: index for index, clip in enumerate(footage.clips) if clip.video}
    return dict(
        root=str(footage.root),
        images=[clip.name for clip in footage.clips if not clip.video],
        videos={name: _describe_video(predictions, index) for name, index in videos.items()},
        instances=len(predictions.instances),
        boxes=origins,
        skipped=footage.skipped,
    )


@isolated()
def predict(
    config: str | Path | None = None,
    checkpoint: str | Path | None = None,
    inputs: Inputs | None = None,
    out: str | Path | None = None,
    *,
    model: str | Path | None = None,
    boxes: Boxes | None = None,
    first_box: FirstBoxes | None = None,
    bodies: int | None = None,
    detector: Sequence[str | Path] | None = None,
    detect_every: int | None = None,
    categories: Categories | None = None,
    min_score: float = 0.3,
    smooth: bool = True,
    csv: bool = False,
    h5: bool = False,
    slp: bool = False,
    video: bool = False,
    device: str | None = None,
) -> PredictSummary:
    """Write a model's poses for images, videos and COCO files into the new folder `out`.

    Args:
        config: An MMPose config file, or `"mmpose::<its path under configs/>"`.
        checkpoint: The model's weights.
        inputs: Folders, images, videos, TIFF stacks and COCO files.
        model: In place of `config` and `checkpoint`: a name of MMPose's, such as `"human"`, or a
            folder that `adapt` or `train` wrote. It brings its usual source of boxes.
        boxes: A COCO annotation or results file; `"whole"` for whole frames; one box for every
            frame, as x, y, width and height; or `"follow"`, to take each box from the last pose.
        first_box: Where `"follow"` begins: a box, a list with one for each body, or a file of
            boxes. By default it searches the frame.
        bodies: How many `"follow"` searches for. Default: 1.
        detector: The config and checkpoint of an MMDetection model that finds the boxes.
        detect_every: The most frames from one detection to the next. Default: those of 0.2 s.
        categories: Which of several categories to take, by name or id. Default: `person`.
        min_score: Boxes under this score are dropped.
        smooth: Steady each track over time. The model's own values are kept beside the result.
        csv, h5: Also write DeepLabCut's table for each video, with its frames' times beside it.
        slp: Also write a SLEAP project for each video.
        video: Also write each video with the poses drawn on it.
        device: `"cpu"` or `"cuda:N"`. Default: a GPU if there is one.

    Returns:
        The contents of `summary.json`. The poses are in `predictions.json` beside it.

    Example:
        >>> summary = predict(model="human", inputs="clip.mp4", out="poses", csv=True)
        >>> summary["instances"], summary["videos"]["clip.mp4"]["fps"]
        (250, 25.0)
    """
    inputs, out = required(inputs, out)
    options = BoxOptions(boxes, detector, categories, min_score, first_box, bodies, detect_every)
    wanted = VideoResults(csv, h5, slp, video)
    check_unused(out)
    with on_device(device):
        choice = choose_model(config, checkpoint, model)
        start = time.perf_counter()
        footage = find_footage(inputs)  # before any download
        opened, loaded = time.perf_counter() - start, choice.load()
        start = time.perf_counter() - opened
        options.default_to(choice.usual_boxes, footage)
        if (finding := Finding(loaded, footage, options)).boxes_come_first:
            finding.instances()
        found = time.perf_counter()
        predictions = finding.poses(loaded, smooth)
        folder = mark_results(check_unused(out))
        write_predictions(folder, loaded, predictions, wanted)
    seconds = dict(boxes=found - start, prediction=time.perf_counter() - found)
    summary = describe_results(predictions, finding.origins)
    written = write_summary(folder, dict(**loaded.layout, **summary, seconds=seconds))
    return cast(PredictSummary, written)
