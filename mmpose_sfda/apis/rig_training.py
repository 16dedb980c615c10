"""A 3D model for a user's rig, from no label and no image."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_checking import describe_rig, examine, why_nobody
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.apis.rig_predicting import track
from mmpose_sfda.apis.run_folder import RunFolder, fingerprint
from mmpose_sfda.apis.running import Length, shipped_config, train_to_end
from mmpose_sfda.compat.devices import on_device
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.io.calibration.opencv import write_opencv_cameras
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.poses3d import json_writer, read_poses
from mmpose_sfda.io.results import write_summary
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.synthetic.variety import confident

_MINUTES, _FRAMES = 5, 3000
_CAMERAS, _POSES, _FINDINGS = "cameras.yml", "triangulated.json", "findings.json"


def _options(folder: Path) -> tuple[dict[str, Any], int]:
    """What makes the recipe this rig's, and the number of confident poses."""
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
    **options: Any,
) -> dict[str, Any]:
    """Train the fast 3D model for a rig and its skeleton, in the new folder `out`.

    Args:
        source: A folder with a video, image folder or 2D poses for each camera.
        minutes: The time for training; 5 unless `iters` gives the steps.
        resume: Continue the run in `out`, if there is one.
        options: The fields of `RigOptions`, and the options of `predict`.

    Returns:
        The contents of `summary.json`.
    """
    length, reading = Length.of(minutes, iters, _MINUTES), RigOptions.of(**options)
    run_folder, start = RunFolder(out, resume), time.perf_counter()
    record = {
        "the calibration": fingerprint(calibration),
        "the input": fingerprint([source and str(Path(source).expanduser().resolve())]),
        "the options": fingerprint(
            {k: str(v) for k, v in sorted(options.items()) if k != "device"}
        ),
        "the length or seed": fingerprint(length, seed),
    }
    if finished := run_folder.finished(record):
        return finished
    recording = None
    if not run_folder.has_begun:
        recording, take = reading.load_poses(calibration, source, run_folder.path)
        faults, bodies = examine(recording, thorough=False)
        frames = list(track(recording.rig, take, evenly(np.arange(len(take)), _FRAMES).tolist()))
        if not any(frame.ids for frame in frames):
            raise InputError(f"There is no 3D pose to learn from. {why_nobody(faults)}")
        for fault in faults:
            print(f"warning: {fault.message}", flush=True)
    with run_folder.claimed(record) as folder, on_device(options.get("device")):
        if recording:
            write_opencv_cameras(folder / _CAMERAS, recording.rig)
            with json_writer(folder / _POSES, take.layout.keypoints, recording.fps) as write:
                for frame in frames:
                    write(frame)
            write_json(folder / _FINDINGS, describe_rig(recording, faults, bodies))
        loaded = time.perf_counter()
        settings, poses = _options(folder)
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
        return summary
