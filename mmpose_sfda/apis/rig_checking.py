"""Checks a calibration, alone or against what its cameras recorded."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmpose_sfda.apis.boxes import Categories
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.apis.rig_summaries import RigCheckSummary, describe_rig
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.results import check_unused, mark_results, unused_folder, write_summary
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.multiview.bodies import Bodies, find_bodies
from mmpose_sfda.multiview.rooms import room_of, shared_space
from mmpose_sfda.rig.diagnosis.diagnosis import Fault, diagnose
from mmpose_sfda.rig.diagnosis.hypotheses import Hypothesis
from mmpose_sfda.rig.diagnosis.sanity import layout_faults, world_faults
from mmpose_sfda.visualization.rigs import draw_rig

_FRAMES, _SEARCHED = 40, 2000


def _sample_frames(poses: RigPoses) -> list[int]:
    """Some frames in which two cameras see a body, spread over the recording."""
    views = range(len(poses.names))
    for count in (_FRAMES, _SEARCHED):  # the second try is for a stage that is mostly empty
        frames = evenly(poses.shared_frames, count)
        seeing = sum(
            np.array([len(p) > 0 for p in poses.read_camera(v, frames.tolist())]) for v in views
        )
        if len(busy := frames[np.asarray(seeing) >= 2]) >= _FRAMES / 2:
            break
    return evenly(busy, _FRAMES).tolist()


def find_faults(
    recording: Recording, poses: RigPoses | None, thorough: bool
) -> tuple[list[Fault], Bodies | None]:
    """A rig's faults, and the bodies that it triangulates in a sample of frames.

    Args:
        thorough: Whether to look for a small time offset even if all the views agree.
    """
    rig, faults = recording.rig, list(recording.faults)
    if poses is None:
        faults += layout_faults(rig)
        return [*faults, *world_faults(recording.calibration, rig.cameras, None, ())], None
    if not (frames := _sample_frames(poses)):
        blind = [name for name, source in zip(poses.names, poses.sources) if not source.count]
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
        return torch.tensor(poses.read_camera(view, [frame])[0]).float()

    def shifted(view: int, by: int) -> Tensor:
        spare = torch.zeros(1, len(poses.layout.keypoints), 3)
        return pad_sequence([*(one(view, frame + by) for frame in frames), spare], True)[:-1]

    def bodies_of(hypothesis: Hypothesis) -> Bodies:
        slots = pad_sequence([own.transpose(0, 1) for own in hypothesis.poses], True)
        return find_bodies(hypothesis.cameras, slots.permute(2, 0, 1, 3, 4).contiguous())

    hypothesis = Hypothesis(rig.cameras, [shifted(view, 0) for view in range(len(rig))])
    found, corrected = diagnose(rig.names, hypothesis, shifted, recording.sized, thorough)
    said = {(fault.kind, fault.cameras) for fault in found}
    faults = [fault for fault in faults if (fault.kind, fault.cameras) not in said] + found
    bodies = bodies_of(hypothesis)
    if not any(fault.kind == "unexplained" for fault in found):
        joints = (bodies_of(corrected) if found else bodies).joints
        faults += world_faults(
            recording.calibration, corrected.cameras, joints, poses.layout.keypoints
        )
    return faults, bodies


def why_empty(faults: list[Fault]) -> str:
    """The likely reason why a recording gives no 3D pose."""
    return " ".join(fault.message for fault in faults) or (
        "The cameras' 2D poses share too few keypoints to be joined. Check the 2D model."
    )


@isolated()
def rig_check(
    calibration: str | Path,
    source: str | Path | None = None,
    out: str | Path | None = None,
    *,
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
) -> RigCheckSummary:
    """Draw a rig, measure how well its cameras agree, and name the likely cause if they do not.

    Args:
        calibration: The cameras' calibration file.
        source: A folder with a video, image folder or 2D poses for each camera.
        out: A new folder. Default: `work_dirs/rig_check`, numbered if that exists.
        units: The calibration's: `mm`, `cm`, `m` or `in`. Default: its format's.
        up: Its axis that points up, such as `z` or `-y`. Default: its format's.
        image_size: The (width, height) that was calibrated, for a file that does not say.
        offsets: By camera: how many frames later than the others it shows each moment.
        cameras: By camera: its input, where the names do not tell.
        fps: The frame rate. Default: the videos' own times.
        keypoints: The layout of 2D poses with no names: its name, or a metainfo file.
        pose2d: The config and checkpoint of a top-down model, for videos and images.
        boxes: For that model, as in `predict`. So are `detector`, `categories` and `min_score`.
        device: `"cpu"` or `"cuda:N"`. Default: a GPU if there is one.

    Returns:
        The contents of `summary.json`.

    Example:
        >>> summary = rig_check("calibration.toml", "openpose/", offsets={"cam_02": 3})
        >>> summary["passed"], [fault["message"] for fault in summary["faults"]]
        (True, [])
    """
    folder = check_unused(out or unused_folder("rig_check"))
    reading = units, up, image_size, offsets, cameras, fps, keypoints
    options = RigOptions(*reading, pose2d, boxes, detector, categories, min_score, device)
    recording = options.open(calibration, source)
    poses = options.poses(recording, folder) if options.gives_poses(recording) else None
    rig = recording.rig
    faults, bodies = find_faults(recording, poses, thorough=True)
    space = shared_space(rig.cameras)
    room = room_of(*space, len(rig))
    if room is not None and bodies is not None and len(bodies.frames):  # cameras see no floor
        room[0, 2] = bodies.joints[..., 2].nanquantile(0.005).clamp(*room[:, 2])
    write_image(
        mark_results(folder) / "rig.png", draw_rig(rig, space, room, bodies and bodies.joints)
    )
    summary = dict(
        passed=all(fault.kind == "rescaled" for fault in faults),
        **describe_rig(recording, faults, bodies),
        poses=poses is not None,
        room=None
        if room is None
        else dict(center=room.mean(dim=0).tolist(), size=room.diff(dim=0)[0].tolist()),
        picture=str(folder / "rig.png"),
    )
    return cast(RigCheckSummary, write_summary(folder, summary))
