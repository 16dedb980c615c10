"""Calibrates and synchronises a rig from the bodies that it recorded."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, cast

import numpy as np
import torch

from mmpose_sfda.apis.boxes import Categories
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.apis.rig_timing import (
    fixed_views,
    guess_clocks,
    reach_of,
    recorded_of,
    set_timing,
    with_sources,
)
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.io.calibrated_rig import write_calibrated_rig
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.results import check_unused, mark_results, write_summary
from mmpose_sfda.multiview.calibration.adjustment import Prior
from mmpose_sfda.multiview.calibration.certainty import Certainty
from mmpose_sfda.multiview.calibration.growing import Solved, Task, shares
from mmpose_sfda.multiview.calibration.placing import place_in_world
from mmpose_sfda.multiview.calibration.verdict import calibrate
from mmpose_sfda.multiview.calibration.world import rigid_bones
from mmpose_sfda.multiview.rooms import room_of, seen_space
from mmpose_sfda.visualization.rigs import draw_rig

_HEIGHTS = 1e-4, 10.0  # metres


class CalibratedCamera(TypedDict):
    """One camera's result. Each `_error` is a standard error."""

    error: float  # the median reprojection error, in pixels
    share: float  # of its 2D poses, that belong to a 3D body
    focal: float  # in pixels
    focal_error: float  # as a share of it
    rotation_error: float  # in degrees, against the other cameras
    position_error: float  # in millimetres
    distortion: list[float]  # k1 and k2
    offset: float  # how many frames later than the first camera it shows that one's frame 0
    rate: float  # its frames for each of the first camera's
    drops: list[list[int]]  # the frame before which it lost some, and how many
    confirmed: bool  # whether the poses bear out those three


class RigCalibrateSummary(TypedDict):
    """The result of `rig_calibrate`."""

    version: int
    calibration: str  # the file that was written
    inputs: list[str]  # how they were paired, read and synchronised
    cameras: dict[str, CalibratedCamera]
    world: list[str]  # what gave its scale and its up axis
    bodies: int  # that the result rests on
    picture: str
    seconds: dict[str, float]


def _described(
    task: Task, recording: Recording, rig: Solved, certainty: Certainty, scale: float
) -> dict[str, CalibratedCamera]:
    cameras, joined = rig.placed.cameras, shares(task, rig.placed)
    return {
        name: CalibratedCamera(
            error=float(np.nanmedian(rig.adjusted.errors[view])),
            share=float(joined[view]),
            focal=float(cameras.focal[view].mean()),
            focal_error=float(certainty.focal[view]),
            rotation_error=float(certainty.rotation[view]),
            position_error=float(certainty.position[view] * scale),
            distortion=cameras.distortion[view, :2].tolist(),
            offset=float(clock.offset),
            rate=float(clock.rate),
            drops=[list(drop) for drop in clock.drops],
            confirmed=bool(confirmed),
        )
        for view, (name, (clock, _, confirmed)) in enumerate(recording.timing.items())
    }


@isolated()
def rig_calibrate(
    source: str | Path | None,
    out: str | Path,
    *,
    height: float | None = None,
    intrinsics: str | Path | None = None,
    calibration: str | Path | None = None,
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
) -> RigCalibrateSummary:
    """Find a rig's cameras and time offsets from its footage, and write `calibration.toml`.

    The options from `units` on are those of `rig_check`.

    Args:
        source: A folder with a video, image folder or 2D poses for each camera.
        out: A new folder.
        height: In metres: that of the typical person in view, or another body's length. It sets
            the scale. Default: 1.7 for people.
        intrinsics: A calibration whose lenses are kept as they are. Its extrinsics are ignored.
        calibration: One to start from and mend. Its world is kept, unless people contradict it.

    Returns:
        The contents of `summary.json`.

    Raises:
        InputError: Also if the footage cannot determine the rig.

    Example:
        >>> summary = rig_calibrate("openpose/", "calibrated", image_size=(1920, 1080), height=1.8)
        >>> summary["cameras"]["cam02"]["offset"]
        12.0
        >>> summary = rig_predict(summary["calibration"], "openpose/", "poses", fps=60)
    """
    if height is not None and not _HEIGHTS[0] <= height <= _HEIGHTS[1]:
        raise InputError(f"--height is in metres, such as 1.75. It cannot be {height:g}.")
    if (units or up) and not calibration:
        raise InputError("--units and --up describe --calibration. The result is in metres, z up.")
    if intrinsics and calibration and not Path(intrinsics).resolve() == Path(calibration).resolve():
        raise InputError("Give --intrinsics and --calibration one file, or give only one of them.")
    folder, begun = check_unused(out), time.perf_counter()
    reading = units, up, image_size, offsets, cameras, fps, keypoints
    options = RigOptions(*reading, pose2d, boxes, detector, categories, min_score, device)
    if intrinsics and not calibration:
        options = replace(options, units="mm", up="z")  # they do not matter to a lens
    recording = options.open_to_calibrate(calibration or intrinsics, source)
    if not calibration:
        recording.stored = {}
        # Which way a lens was turned shows only in its extrinsics, which may be anything here.
        if turned := [fault.cameras[0] for fault in recording.faults if fault.kind == "turned"]:
            raise InputError(
                f"The footage of camera {', '.join(turned)} is rotated against {intrinsics}. Turn "
                "it back, or give that file to --calibration too."
            )
    poses = options.unsynchronised(recording, folder)
    if blind := [name for name, own in zip(poses.names, poses.sources) if not own.count]:
        raise InputError(
            f"There is no 2D pose at all for camera {', '.join(blind)}. Check the 2D model and "
            "its boxes, or leave the camera out."
        )
    loaded, given, recorded = time.perf_counter(), recording.rig.cameras, recorded_of(poses)
    guesses = guess_clocks(recording, poses.numbers, dict(offsets or {}))
    task = Task(
        recorded,
        Prior.of(given, "known" if intrinsics else "likely" if calibration else "unknown"),
        rigid_bones(poses.layout, recorded.keypoints),
        [list(own) for own in guesses],
        fixed_views(guesses),
        reach_of(poses.fps),
    )
    rig, timings, certainty = calibrate(task, recording.rig.names, bool(calibration))
    names = poses.layout.keypoints[: recorded.keypoints]
    world, notes = place_in_world(
        rig.placed.cameras,
        rig.joints,
        names,
        height and 1000 * height,
        given if calibration else None,
    )
    set_timing(recording, with_sources(timings, guesses))
    found = Rig(recording.rig.names, world.cameras(rig.placed.cameras))
    mark_results(check_unused(folder))  # another command may have written there meanwhile
    path, picture = folder / "calibration.toml", folder / "rig.png"
    space, joints = seen_space(found.cameras), torch.from_numpy(world.points(rig.joints)).float()
    write_image(picture, draw_rig(found, space, room_of(*space, len(found)), joints))
    error = float(np.nanmedian(rig.adjusted.errors))
    write_calibrated_rig(path, found, [timing.clock for timing in timings], error)
    summary = dict(
        calibration=str(path),
        inputs=recording.notes[1:],
        cameras=_described(task, recording, rig, certainty, world.scale),
        world=notes,
        bodies=len(rig.joints),
        picture=str(picture),
        seconds=dict(inputs=loaded - begun, calibration=time.perf_counter() - loaded),
    )
    return cast(RigCalibrateSummary, write_summary(folder, summary))
