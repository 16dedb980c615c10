"""3D poses from a calibrated rig, by geometry alone or with a trained model."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np
from tqdm import tqdm

from mmpose_sfda.apis.boxes import Categories
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_checking import find_faults, why_empty
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.apis.rig_summaries import RigPredictSummary, describe_rig
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.smoothing import REACH, smoothed
from mmpose_sfda.geometry.tracking import Tracker
from mmpose_sfda.io.poses3d import Frame3D, json_writer, trc_writer, written_frames
from mmpose_sfda.io.results import check_unused, mark_results, write_summary
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.multiview.bodies import VIEWS_AT_ONCE, find_bodies
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.rig.trained import RigModel
from mmpose_sfda.skeletons.metainfo import layout_of
from mmpose_sfda.visualization.rigs import draw_views

_USUAL_FPS = 30.0  # stands in for an unknown rate, where it only sets a pace
_REMEMBERED_SECONDS, _FEWEST_TRC_FRAMES = 2, 10
_MOST_SMOOTHING = 100


def track(
    rig: Rig, poses: RigPoses, frames: Sequence[int], model: RigModel | None = None
) -> Iterator[Frame3D]:
    """The 3D poses in each of `frames`, with track ids. Memory does not grow with their number."""
    tracker = Tracker(max(1, round(_REMEMBERED_SECONDS * (poses.fps or _USUAL_FPS))))
    step, names = max(1, VIEWS_AT_ONCE // len(rig)), poses.layout.keypoints
    for start in range(0, len(frames), step):
        seen = poses.read(some := frames[start : start + step])
        found = model.find(rig, seen, names) if model else find_bodies(rig.cameras, seen)
        owners, joints, scores = (each.numpy() for each in found[:3])
        for index, number in enumerate(some):
            mine = owners == index
            ids = tracker(number, joints[mine])
            order = np.argsort(ids).astype(int)
            yield Frame3D(
                number, sorted(ids), joints[mine][order], scores[mine][order], poses.time_of(number)
            )


def _smoothed(frames: Iterator[Frame3D], sigma: float) -> Iterator[Frame3D]:
    """Consecutive `frames`, with each body's joints smoothed. No joint is added or lost."""
    reach = math.ceil(REACH * sigma)
    window: deque[Frame3D | None] = deque([None] * (2 * reach), 2 * reach + 1)
    for newest in chain(frames, [None] * reach):
        window.append(newest)
        if (frame := window[reach]) is None:
            continue
        joints = frame.joints.copy()
        for own, person in zip(joints, frame.ids):
            seen = [(f, f.ids.index(person)) for f in window if f and person in f.ids]
            rows = [((f.number - frame.number) / sigma, f.joints[n], f.scores[n]) for f, n in seen]
            np.copyto(own, smoothed(*map(np.array, zip(*rows))), where=np.isfinite(own))
        yield frame._replace(joints=joints)


def _write_poses(folder: Path, poses: RigPoses, frames: Iterator[Frame3D]) -> tuple[int, int]:
    """Write `poses3d.json` and any TRC files. Returns the number of poses, and of tracks."""
    names, count, people = poses.layout.keypoints, 0, 0
    with contextlib.ExitStack() as stack:
        writers = [json_writer(folder / "poses3d.json", names, poses.fps)]
        if poses.fps:
            writers.append(trc_writer(folder, names, poses.fps, poses.time_of, _FEWEST_TRC_FRAMES))
        opened = [stack.enter_context(writer) for writer in writers]
        for frame in tqdm(frames, "Triangulating", len(poses.frames), unit="frame", disable=None):
            count, people = count + len(frame.ids), max([people, *(n + 1 for n in frame.ids)])
            for write in opened:
                write(frame)
    return count, people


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
        with video_writer(folder / "overlay.mp4", poses.fps or _USUAL_FPS) as write:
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
        smooth: The sigma, in frames, of a fit over time. 0 leaves each frame as it is found.
        video: Whether to write `overlay.mp4`. Default: if there is footage to draw on.

    Returns:
        The contents of `summary.json`.

    Example:
        >>> summary = rig_predict("calibration.toml", "openpose/", "poses", fps=60, smooth=2)
        >>> summary["files"]
        ['person_0.trc', 'poses3d.json']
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
    faults, bodies = find_faults(recording, poses, thorough=False)
    if trained:
        trained.check(recording.rig, poses.layout.keypoints, bodies)
    frames = track(recording.rig, poses, poses.frames, trained)
    frames = _smoothed(frames, smooth) if smooth else frames
    count, people = _write_poses(mark_results(folder), poses, frames)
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
