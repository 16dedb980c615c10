"""Checks a calibration, alone or against what its cameras recorded."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_loading import Recording, RigOptions
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.results import check_unused, mark_results, unused_folder, write_summary
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.takes import Take
from mmpose_sfda.multiview.bodies import Bodies, find_bodies
from mmpose_sfda.multiview.rooms import room_of, shared_space
from mmpose_sfda.rig.diagnosis.diagnosis import Fault, diagnose
from mmpose_sfda.rig.diagnosis.sanity import layout_faults, world_faults
from mmpose_sfda.rig.diagnosis.trials import SURE, Trial
from mmpose_sfda.visualization.rigs import draw_rig

_FRAMES, _SEARCHED = 40, 2000


def _telling_frames(take: Take) -> list[int]:
    """Some frames in which two cameras see a body, spread over the take."""
    views = range(len(take.names))
    for count in (_FRAMES, _SEARCHED):  # the second try is for a stage that is mostly empty
        frames = evenly(np.arange(len(take)), count)
        seeing = sum(
            np.array([len(p) > 0 for p in take.camera_poses(v, frames.tolist())]) for v in views
        )
        if len(busy := frames[np.asarray(seeing) >= 2]) >= _FRAMES / 2:
            break
    return evenly(busy, _FRAMES).tolist()


def examine(recording: Recording, thorough: bool) -> tuple[list[Fault], Bodies | None]:
    """Every fault found, and the bodies in some frames as the rig has them."""
    rig, take, faults = recording.rig, recording.take, list(recording.faults)
    if take is None:
        faults += layout_faults(rig)
        return [*faults, *world_faults(recording.calibration, rig.cameras, None, ())], None
    if not (frames := _telling_frames(take)):
        blind = [name for name, source in zip(take.names, take.sources) if not source.count]
        message = (
            f"There is no 2D pose at all for camera {', '.join(blind)}. Check the 2D model and "
            "its boxes."
            if blind
            else (
                "No two cameras have a 2D pose in the same frame. Check how the frames are "
                "numbered, and --offset."
            )
        )
        return [*faults, Fault("empty", tuple(blind), message)], None

    @functools.cache
    def one(view: int, frame: int) -> Tensor:
        return torch.tensor(take.camera_poses(view, [frame])[0]).float()

    def shifted(view: int, by: int) -> Tensor:
        spare = torch.zeros(1, len(take.layout.keypoints), 3)
        return pad_sequence([*(one(view, frame + by) for frame in frames), spare], True)[:-1]

    def bodies_of(trial: Trial) -> Bodies:
        slots = pad_sequence([poses.transpose(0, 1) for poses in trial.poses], True)
        return find_bodies(trial.cameras, slots.permute(2, 0, 1, 3, 4).contiguous())

    trial = Trial(rig.cameras, [shifted(view, 0) for view in range(len(rig))])
    found, cured = diagnose(rig.names, trial, shifted, recording.sized, thorough)
    said = {(fault.kind, fault.cameras) for fault in found}
    faults = [fault for fault in faults if (fault.kind, fault.cameras) not in said] + found
    bodies = bodies_of(trial)
    if not any(fault.kind == "unexplained" for fault in found):
        joints = (bodies_of(cured) if found else bodies).joints
        faults += world_faults(recording.calibration, cured.cameras, joints, take.layout.keypoints)
    return faults, bodies


def why_nobody(faults: list[Fault]) -> str:
    """The likely reason why a take gives no 3D pose."""
    return " ".join(fault.message for fault in faults) or (
        "The cameras' 2D poses share too few keypoints to be joined. Check the 2D model."
    )


def _camera_errors(rig: Rig, bodies: Bodies | None) -> dict[str, dict[str, float | None]]:
    """Each camera's median reprojection error, and the share of bodies that it has a part in."""
    if bodies is None or not len(bodies.frames):
        return {name: dict(error=None, share=None) for name in rig.names}
    errors = (rig.project(bodies.joints)[0] - bodies.poses[..., :2]).norm(dim=-1)
    counted = (bodies.poses[..., 2] >= SURE) & (bodies.scores > 0)[:, None]
    return {
        name: dict(
            error=float(errors[:, view][counted[:, view]].median())
            if counted[:, view].any()
            else None,
            share=float(counted[:, view].any(dim=1).float().mean()),
        )
        for view, name in enumerate(rig.names)
    }


def describe_rig(
    recording: Recording, faults: list[Fault], bodies: Bodies | None
) -> dict[str, Any]:
    """What a summary says of the rig."""
    calibration = recording.calibration
    return dict(
        calibration=dict(format=calibration.format, units=calibration.units, up=calibration.up),
        inputs=recording.notes[1:],
        cameras=_camera_errors(recording.rig, bodies),
        faults=[fault._asdict() for fault in faults],
    )


@isolated()
def rig_check(
    calibration: str | Path,
    source: str | Path | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Draw a rig, measure how well its cameras agree, and name the likely cause if they do not.

    Args:
        source: A folder with a video, image folder or 2D poses for each camera.
        out: A new folder. Default: `work_dirs/rig_check`, numbered if that exists.
        options: The fields of `RigOptions`, and the options of `predict`.

    Returns:
        The contents of `summary.json`.
    """
    folder = check_unused(out or unused_folder("rig_check"))
    recording = RigOptions.of(**options).load(calibration, source, folder)
    rig = recording.rig
    faults, bodies = examine(recording, thorough=True)
    space = shared_space(rig.cameras)
    room = room_of(*space, len(rig))
    if room is not None and bodies is not None and len(bodies.frames):  # cameras see no floor
        room[0, 2] = bodies.joints[..., 2].nanquantile(0.005).clamp(*room[:, 2])
    write_image(
        mark_results(folder) / "rig.png", draw_rig(rig, space, room, bodies and bodies.joints)
    )
    return write_summary(
        folder,
        dict(
            passed=all(fault.kind == "rescaled" for fault in faults),
            **describe_rig(recording, faults, bodies),
            poses=recording.take is not None,
            room=None
            if room is None
            else dict(center=room.mean(dim=0).tolist(), size=room.diff(dim=0)[0].tolist()),
            picture=str(folder / "rig.png"),
        ),
    )
