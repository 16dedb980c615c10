"""3D poses from a calibrated rig, by geometry alone or with a trained model."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_checking import describe_rig, examine, why_nobody
from mmpose_sfda.apis.rig_loading import Recording, RigOptions
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.smoothing import REACH, smoothed
from mmpose_sfda.geometry.tracking import Tracker
from mmpose_sfda.io.poses3d import Frame3D, Writer, json_writer, trc_writer
from mmpose_sfda.io.results import check_unused, mark_results, write_summary
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.takes import Take
from mmpose_sfda.io.videos import video_writer
from mmpose_sfda.multiview.bodies import VIEWS_AT_ONCE, find_bodies
from mmpose_sfda.rig.trained import RigModel
from mmpose_sfda.skeletons.metainfo import layout_of
from mmpose_sfda.visualization.rigs import draw_views

_USUAL_FPS = 30.0  # stands in for an unknown rate, where it only sets a pace
_REMEMBERED_SECONDS, _FEWEST_TRC_FRAMES = 2, 10
_MOST_SMOOTHING = 100


def track(
    rig: Rig,
    take: Take,
    frames: Sequence[int],
    fps: float | None = None,
    model: RigModel | None = None,
) -> Iterator[Frame3D]:
    """The people in each of `frames`. Memory does not grow with the take."""
    tracker = Tracker(max(1, round(_REMEMBERED_SECONDS * (fps or _USUAL_FPS))))
    step = max(1, VIEWS_AT_ONCE // len(rig))
    for start in range(0, len(frames), step):
        poses = take.poses(some := frames[start : start + step])
        found = (
            model.find(rig, poses, take.layout.keypoints)
            if model
            else find_bodies(rig.cameras, poses)
        )
        owners, joints, scores = (each.numpy() for each in found[:3])
        for index, number in enumerate(some):
            mine = owners == index
            ids = tracker(number, joints[mine])
            order = np.argsort(ids).astype(int)
            yield Frame3D(number, sorted(ids), joints[mine][order], scores[mine][order])


def _steadied(frames: Iterator[Frame3D], sigma: float) -> Iterator[Frame3D]:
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


@contextlib.contextmanager
def _overlay_writer(path: Path, recording: Recording, take: Take) -> Iterator[Writer]:
    films = {
        name: recording.pictures[name].read(range(offset, offset + len(take)))
        for name, offset in zip(take.names, take.offsets)
        if name in recording.pictures
    }
    with video_writer(path, recording.fps or _USUAL_FPS) as write:
        yield lambda frame: write(
            draw_views(
                recording.rig,
                take.layout,
                frame,
                [next(films[n]) if n in films else None for n in take.names],
            )
        )


@isolated()
def rig_predict(
    calibration: str | Path,
    source: str | Path | None,
    out: str | Path,
    *,
    model: str | Path | None = None,
    smooth: float = 0,
    video: bool | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the 3D poses of what a rig recorded into the new folder `out`.

    Args:
        source: A folder with a video, image folder or 2D poses for each camera.
        model: The folder of `rig_train`. With none, geometry alone gives the poses.
        smooth: The sigma, in frames, of a fit over time. 0 leaves each frame as it is found.
        video: Whether to write `overlay.mp4`. Default: if there is footage to draw on.
        options: The fields of `RigOptions`, and the options of `predict`.

    Returns:
        The contents of `summary.json`.
    """
    if not 0 <= smooth <= _MOST_SMOOTHING:
        raise InputError(f"--smooth must be from 0 to {_MOST_SMOOTHING} frames, not {smooth}.")
    folder, start = check_unused(out), time.perf_counter()
    reading = RigOptions.of(**options)
    with on_device(options.get("device")):
        trained = RigModel(model) if model else None
    if trained and reading.pose2d and not reading.keypoints:  # before the 2D model's long work
        trained.order(layout_of(read_source_config(reading.pose2d[0]).metainfo).keypoints)
    recording, take = reading.load_poses(calibration, source, folder)
    loaded = time.perf_counter()
    faults, bodies = examine(recording, thorough=False)
    if trained:
        trained.check(recording.rig, take.layout.keypoints, bodies)
    names, fps, poses, people = take.layout.keypoints, recording.fps, 0, 0
    mark_results(folder)
    with contextlib.ExitStack() as stack:
        writers = [json_writer(folder / "poses3d.json", names, fps)]
        writers += [trc_writer(folder, names, fps, _FEWEST_TRC_FRAMES)] if fps else []
        if len(take) and (bool(recording.pictures) if video is None else video):
            writers.append(_overlay_writer(folder / "overlay.mp4", recording, take))
        opened = [stack.enter_context(writer) for writer in writers]
        frames = track(recording.rig, take, range(len(take)), fps, trained)
        frames = _steadied(frames, smooth) if smooth else frames
        for frame in tqdm(
            frames, desc="Triangulating", total=len(take), unit="frame", disable=None
        ):
            poses, people = poses + len(frame.ids), max([people, *(n + 1 for n in frame.ids)])
            for write in opened:
                write(frame)
    return write_summary(
        folder,
        dict(
            **describe_rig(recording, faults, bodies),
            model=model and str(model),
            smooth=smooth,
            frames=len(take),
            fps=fps,
            people=people,
            poses=poses,
            empty=None if poses else why_nobody(faults),
            files=sorted(path.name for path in folder.iterdir() if path.name[0] != "."),
            seconds=dict(inputs=loaded - start, poses=time.perf_counter() - loaded),
        ),
    )
