"""3D poses from a calibrated rig, by geometry alone or with a trained model."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

from tqdm import tqdm

from mmpose_sfda.apis.boxes import Categories
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_checking import check_recording, stop_if_misread, why_empty
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.apis.rig_summaries import RigPredictSummary, describe_rig
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.poses3d import Frame3D, result_writers, written_frames
from mmpose_sfda.io.results import check_unused, mark_results, write_summary
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.rig.tracks import USUAL_FPS, smooth_tracks, track
from mmpose_sfda.rig.trained import RigModel
from mmpose_sfda.skeletons.metainfo import layout_of
from mmpose_sfda.visualization.rigs import draw_views

_MOST_SMOOTHING = 100


def _write_poses(
    folder: Path, recording: Recording, poses: RigPoses, frames: Iterator[Frame3D]
) -> tuple[int, int]:
    """Write `poses3d.json` and each body's files. Returns the number of poses, and of tracks."""
    count, people, calibration = 0, set(), recording.calibration
    with result_writers(folder, recording.rig, poses, calibration.units, calibration.up) as writers:
        for frame in tqdm(frames, "Triangulating", len(poses.frames), unit="frame", disable=None):
            count += len(frame.ids)
            people.update(frame.ids)
            for write in writers:
                write(frame)
    return count, len(people)


def _write_overlay(folder: Path, recording: Recording, poses: RigPoses) -> Iterator[Fault]:
    """Draw the finished `poses3d.json` on every view. A failure is reported, and costs no more."""
    start, stop = poses.frames.start, poses.frames.stop
    footage = {
        name: recording.footage[name].read(range(start + offset, stop + offset))
        for name, offset in zip(poses.names, poses.offsets)
        if name in recording.footage
    }
    frames, begin = written_frames(folder / "poses3d.json"), poses.time_of(start) or 0
    try:
        with video_writer(folder / "overlay.mp4", poses.fps or USUAL_FPS) as write:
            for frame in tqdm(frames, "Drawing", stop - start, unit="frame", disable=None):
                images = [next(footage[n]) if n in footage else None for n in poses.names]
                seconds = math.nan if frame.time is None else frame.time - begin
                write(draw_views(recording.rig, poses.layout, frame, images), seconds)
    except Exception as error:  # of a decoder, OpenCV, the encoder or the disk
        yield Fault("overlay", (), f"There is no overlay.mp4, but the poses are whole. {error}")


@isolated()
def rig_predict(
    calibration: str | Path,
    source: str | Path | None,
    out: str | Path,
    *,
    model: str | Path | None = None,
    per_frame: bool = False,
    smooth: float = 0,
    video: bool | None = None,
    units: str | None = None,
    up: str | None = None,
    image_size: Sequence[int] | None = None,
    offsets: Mapping[str, int] | None = None,
    cameras: Mapping[str, str | Path] | None = None,
    fps: float | None = None,
    keypoints: str | Path | None = None,
    pose2d: Sequence[str | Path] | None = None,
    boxes: str | Path | None = None,
    detector: Sequence[str | Path] | None = None,
    categories: Categories | None = None,
    min_score: float = 0.3,
    device: str | None = None,
) -> RigPredictSummary:
    """Write the 3D poses of what a rig recorded into the new folder `out`.

    The options from `units` on are those of `rig_check`.

    Args:
        calibration: The cameras' calibration file.
        source: A folder with a video, image folder or 2D poses for each camera.
        model: The folder of `rig_train`. With none, geometry alone gives the poses.
        per_frame: Place each joint from its own frame alone. By default each body's whole track is
            fitted to its bones and its movement, which also follows it through a single view.
        smooth: The sigma, in frames, of further smoothing.
        video: Whether to write `overlay.mp4`. Default: if there is footage to draw on.

    Returns:
        The contents of `summary.json`.

    Example:
        >>> summary = rig_predict("calibration.toml", "openpose/", "poses", fps=60)
        >>> summary["people"], summary["frames"]
        (1, 600)
    """
    if not 0 <= smooth <= _MOST_SMOOTHING:
        raise InputError(f"--smooth must be from 0 to {_MOST_SMOOTHING} frames, not {smooth}.")
    folder, start = check_unused(out), time.perf_counter()
    reading = units, up, image_size, offsets, cameras, fps, keypoints
    options = RigOptions(*reading, pose2d, boxes, detector, categories, min_score, device)
    with on_device(device):
        trained = RigModel(model) if model else None
    if trained and pose2d and not keypoints:  # before the 2D model's long work
        trained.order(layout_of(read_source_config(pose2d[0]).metainfo).keypoints)
    recording = options.open_usable(calibration, source)
    poses = options.poses(recording, folder, trained.model.layout.keypoints if trained else ())
    loaded = time.perf_counter()
    faults, bodies = check_recording(recording, poses)[:2]
    stop_if_misread(faults, options)
    if trained:
        trained.check(recording.rig, poses.layout.keypoints, bodies)
    frames = track(recording.rig, poses, poses.frames, trained, per_frame)
    frames = smooth_tracks(frames, smooth) if smooth else frames
    count, people = _write_poses(mark_results(check_unused(folder)), recording, poses, frames)
    empty = None if count else why_empty(faults)
    if poses.frames and (bool(recording.footage) if video is None else video):
        faults += _write_overlay(folder, recording, poses)
    summary = dict(
        **describe_rig(recording, faults, bodies),
        model=model and str(model),
        smooth=smooth,
        frames=len(poses.frames),
        fps=poses.fps,
        people=people,
        poses=count,
        empty=empty,
        files=sorted(path.name for path in folder.iterdir() if path.name[0] != "."),
        seconds=dict(inputs=loaded - start, poses=time.perf_counter() - loaded),
    )
    return cast(RigPredictSummary, write_summary(folder, summary))
