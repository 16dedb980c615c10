"""Trains a 3D pose model for a user's rig, from its 2D poses alone."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from mmpose_sfda.apis.boxes import Categories
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_checking import check_recording, stop_if_misread, why_empty
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.apis.rig_resuming import fingerprints, version_1_fingerprints
from mmpose_sfda.apis.rig_summaries import RigTrainSummary, describe_rig
from mmpose_sfda.apis.run_folder import RunFolder
from mmpose_sfda.apis.running import Length, shipped_config, train_to_end
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.io.calibration.opencv import write_opencv_cameras
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.poses3d import json_writer, read_poses
from mmpose_sfda.io.results import write_summary
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.rig.tracks import track
from mmpose_sfda.synthetic.variety import confident

_MINUTES, _FRAMES = 5, 3000
_CAMERAS, _POSES, _FINDINGS = "cameras.yml", "triangulated.json", "findings.json"


def _triangulate(folder: Path, recording: Recording, options: RigOptions) -> None:
    """Write what the run trains on: the cameras, and the 3D poses of a sample of frames."""
    poses = options.poses(recording, folder)
    faults, bodies = check_recording(recording, poses)[:2]
    stop_if_misread(faults, options)
    sample = evenly(poses.shared_frames, _FRAMES).tolist()
    frames = [f._replace(seen=None) for f in track(recording.rig, poses, sample, per_frame=True)]
    if not any(frame.ids for frame in frames):
        raise InputError(f"There is no 3D pose to learn from. {why_empty(faults)}")
    for fault in faults:
        print(f"warning: {fault.message}", flush=True)
    write_opencv_cameras(folder / _CAMERAS, recording.rig)
    with json_writer(folder / _POSES, poses.layout.keypoints, poses.fps) as write:
        for frame in frames:
            write(frame)
    write_json(folder / _FINDINGS, describe_rig(recording, faults, bodies))


def _recipe_options(folder: Path) -> tuple[dict[str, Any], int]:
    """The config options that fit the recipe to this rig, and the number of confident poses."""
    names, joints, scores = read_poses(folder / _POSES)
    own = confident(joints, scores)
    dataset = dict(
        calibration=str(folder.absolute() / _CAMERAS),
        poses=str(folder.absolute() / _POSES),
        layout=names,
    )
    size = float(np.median(body_sizes(own if len(own) else joints)))
    options = {"model.layout": names, "model.ray_net.size": size}
    return options | {f"train_dataloader.dataset.{k}": v for k, v in dataset.items()}, len(own)


@isolated()
def rig_train(
    calibration: str | Path,
    source: str | Path | None,
    out: str | Path,
    *,
    minutes: float | None = None,
    iters: int | None = None,
    seed: int = 0,
    resume: bool = False,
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
) -> RigTrainSummary:
    """Train the fast 3D model for a rig and its skeleton, in the new folder `out`.

    The options from `units` on are those of `rig_check`.

    Args:
        calibration: The cameras' calibration file.
        source: A folder with a video, image folder or 2D poses for each camera.
        minutes: The time for training; 5 unless `iters` gives the steps.
        resume: Continue the run in `out`, if there is one. Its inputs must be unchanged.

    Returns:
        The contents of `summary.json`.

    Example:
        >>> rig_train("calibration.toml", "openpose/", "rig_model", iters=2000)["steps"]
        2000
        >>> summary = rig_predict("calibration.toml", "openpose/", "poses", model="rig_model")
    """
    length = Length.of(minutes, iters, _MINUTES)
    reading = units, up, image_size, offsets, cameras, fps, keypoints
    options = RigOptions(*reading, pose2d, boxes, detector, categories, min_score, device)
    run_folder, start = RunFolder(out, resume), time.perf_counter()
    begun = run_folder.has_begun
    earlier = version_1_fingerprints(calibration, source, options, length, seed) if begun else []
    try:
        recording = options.open_usable(calibration, source)
        record = fingerprints(recording, options, length, seed)
    except InputError:
        # A version-1 run does not depend on its files any more, so they may be gone.
        record = {}
        if not begun or read_json(run_folder.path / "inputs.json").get("version") != 1:
            raise
    if finished := run_folder.finished(record, earlier):
        return cast(RigTrainSummary, finished)
    with run_folder.claimed(record, earlier) as folder, on_device(device):
        if not run_folder.has_begun:
            _triangulate(folder, recording, options)
        loaded = time.perf_counter()
        settings, poses = _recipe_options(folder)
        settings |= {
            **length.options,
            "randomness.seed": seed,
            "train_dataloader.dataset.seed": seed,
        }
        _, state = train_to_end(
            shipped_config("_base_/recipes/rig.py"), folder, settings, "Training"
        )
        summary = write_summary(
            folder,
            dict(
                **read_json(folder / _FINDINGS),
                keypoints=settings["model.layout"],
                poses=poses,
                seed=seed,
                steps=state["meta"]["iter"],
                seconds=dict(inputs=loaded - start, training=time.perf_counter() - loaded),
            ),
        )
        (folder / _FINDINGS).unlink()
        return cast(RigTrainSummary, summary)
