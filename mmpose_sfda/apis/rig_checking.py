"""Checks a calibration, alone or against what its cameras recorded."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from mmpose_sfda.apis.boxes import Categories
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.apis.rig_summaries import RigCheckSummary, describe_rig
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.tracking import body_sizes
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.results import check_unused, mark_results, unused_folder, write_summary
from mmpose_sfda.io.rig_poses import RigPoses
from mmpose_sfda.multiview.bodies import Bodies, find_bodies
from mmpose_sfda.multiview.rooms import room_of, seen_space
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.rig.diagnosis.sample import Sample
from mmpose_sfda.rig.diagnosis.sanity import MENDED
from mmpose_sfda.rig.diagnosis.space import layout_faults, twin_faults
from mmpose_sfda.rig.diagnosis.verdict import Verdict, explain
from mmpose_sfda.rig.diagnosis.world import height_of, scale_faults, tilt_fault, tilt_of
from mmpose_sfda.visualization.rigs import draw_rig

_TALLEST = 3.0  # metres


class Findings(NamedTuple):
    """What the checks show of a rig."""

    faults: list[Fault]
    bodies: Bodies | None = None  # in a sample of frames
    height: float | None = None  # of the people, in millimetres

    @property
    def passed(self) -> bool:
        """Whether nothing is wrong. Footage that was only scaled or turned upright is fine."""
        return all(fault.kind in MENDED for fault in self.faults)


def _no_common_frame(poses: RigPoses) -> Fault:
    blind = [name for name, source in zip(poses.names, poses.sources) if not source.count]
    message = (
        f"There is no 2D pose at all for camera {', '.join(blind)}. Check the 2D model and its "
        "boxes."
        if blind
        else (
            "No two cameras have a 2D pose in the same frame. Check how the frames are numbered, "
            "and --offset."
        )
    )
    return Fault("empty", tuple(blind), message)


def _check_world(
    recording: Recording, sound: Verdict | None, height: float | None
) -> tuple[list[Fault], float | None]:
    """The faults of scale and tilt that `sound` cameras show, and the people's height."""
    calibration, keypoints = recording.calibration, sound.sample.keypoints if sound else ()
    measured = height_of(sound.bodies.joints, keypoints) if sound else None
    faults = list(scale_faults(calibration, measured, height and 1000 * height))
    if sound and measured:
        print(f"People are about {measured / 1000:.3g} m tall.")
        if tilt := tilt_of(sound.sample.cameras, sound.bodies.joints, keypoints, measured):
            faults.append(tilt_fault(calibration, tilt))
            if faults[-1].kind == "tilted" and tilt.floor is not None:
                recording.rig = Rig(recording.rig.names, tilt.levelled(recording.rig.cameras))
    elif sound and len(sound.bodies.frames):
        size = np.median(body_sizes(sound.bodies.joints.numpy()))
        print(
            f"Bodies are about {size:.4g} mm across. Check the unit by that, and the up axis by "
            "eye. If they are people, name their keypoints with --keypoints."
        )
    return faults, measured


def check_recording(
    recording: Recording, poses: RigPoses | None, height: float | None = None
) -> Findings:
    """Run every check, on a sample of frames. A tilted world is levelled in `recording.rig`.

    Args:
        height: The people's true height in metres, if it is known.
    """
    rig = recording.rig
    faults = [*recording.faults, *twin_faults(rig)]
    if poses is None:
        return Findings([*faults, *layout_faults(rig), *_check_world(recording, None, None)[0]])
    if not (sample := Sample.of(rig, poses)).frames:
        return Findings([*faults, _no_common_frame(poses)])
    verdict = Verdict.of(sample)
    found, sound = explain(verdict, recording.sized)
    said = {(fault.kind, fault.cameras) for fault in found}
    faults = [fault for fault in faults if (fault.kind, fault.cameras) not in said] + found
    world, measured = _check_world(recording, sound, height) if sound else ([], None)
    if recording.rig is rig:
        return Findings(faults + world, verdict.bodies, measured)
    return Findings(faults + world, find_bodies(recording.rig.cameras, sample.poses()), measured)


def stop_if_misread(faults: list[Fault], options: RigOptions) -> None:
    """Stop if the people show that the calibration has another unit or up axis than was assumed."""
    for option, given in dict(units=options.units, up=options.up).items():
        for fault in faults:
            if not given and fault.option == option:
                raise InputError(
                    f"{fault.message} To keep the present one, name it with --{option}."
                )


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
    height: float | None = None,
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
        height: The people's height in metres, by which the scale is checked to within 10%.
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
    if height is not None and not 0 < height < _TALLEST:
        raise InputError(f"--height must be in metres, between 0 and {_TALLEST:g}, not {height}.")
    folder = check_unused(out or unused_folder("rig_check"))
    reading = units, up, image_size, offsets, cameras, fps, keypoints
    options = RigOptions(*reading, pose2d, boxes, detector, categories, min_score, device)
    recording = options.open(calibration, source)
    poses = options.poses(recording, folder) if options.gives_poses(recording) else None
    findings = check_recording(recording, poses, height)
    rig, faults, bodies = recording.rig, findings.faults, findings.bodies
    space = seen_space(rig.cameras)
    room = room_of(*space, len(rig))
    if room is not None and bodies is not None and len(bodies.frames):  # cameras see no floor
        room[0, 2] = bodies.joints[..., 2].nanquantile(0.005).clamp(*room[:, 2])
    mark_results(check_unused(folder))  # another command may have written there meanwhile
    write_image(folder / "rig.png", draw_rig(rig, space, room, bodies and bodies.joints))
    summary = dict(
        passed=findings.passed,
        **describe_rig(recording, faults, bodies),
        poses=poses is not None,
        height=findings.height,
        room=None
        if room is None
        else dict(center=room.mean(dim=0).tolist(), size=room.diff(dim=0)[0].tolist()),
        picture=str(folder / "rig.png"),
    )
    return cast(RigCheckSummary, write_summary(folder, summary))
