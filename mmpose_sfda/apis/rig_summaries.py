"""What the rig's commands return, and write to `summary.json`."""

from collections.abc import Sequence
from typing import TypedDict

from mmpose_sfda.apis.rig_cameras import Recording
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.multiview.bodies import Bodies
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.rig.diagnosis.sample import CONFIDENT


class CalibrationSummary(TypedDict):
    """How the calibration was read."""

    format: str
    units: str
    up: str


class CameraSummary(TypedDict):
    """How well one camera agrees with the others. Both are None without 3D poses."""

    error: float | None  # the median reprojection error, in pixels
    share: float | None  # of the bodies, that it has a part in


class FaultSummary(TypedDict):
    """Something that is wrong. Its message names the cause and the cure."""

    kind: str
    cameras: Sequence[str]
    message: str


class RigFindings(TypedDict):
    """What all three commands say of the rig."""

    calibration: CalibrationSummary
    inputs: list[str]  # how they were paired and read
    cameras: dict[str, CameraSummary]
    faults: list[FaultSummary]


class Room(TypedDict):
    """The box round the space that most cameras see, in millimetres."""

    center: list[float]
    size: list[float]


class RigCheckSummary(RigFindings):
    """The result of `rig_check`."""

    version: int
    passed: bool
    poses: bool  # whether there were 2D poses to compare the views by
    height: float | None  # of the people, in millimetres, as the calibration measures them
    room: Room | None
    picture: str


class RigTrainSummary(RigFindings):
    """The result of `rig_train`."""

    version: int
    keypoints: list[str]
    poses: int  # the recording's own confident ones
    seed: int
    steps: int
    seconds: dict[str, float]


class RigPredictSummary(RigFindings):
    """The result of `rig_predict`."""

    version: int
    model: str | None
    smooth: float
    frames: int
    fps: float | None
    people: int
    poses: int
    empty: str | None  # why there is no pose, if there is none
    files: list[str]
    seconds: dict[str, float]


def _camera_errors(rig: Rig, bodies: Bodies | None) -> dict[str, CameraSummary]:
    if bodies is None or not len(bodies.frames):
        return {name: CameraSummary(error=None, share=None) for name in rig.names}
    errors = (rig.project(bodies.joints)[0] - bodies.poses[..., :2]).norm(dim=-1)
    counted = (bodies.poses[..., 2] >= CONFIDENT) & (bodies.scores > 0)[:, None]
    return {
        name: CameraSummary(
            error=float(own[used].median()) if used.any() else None,
            share=float(used.any(dim=1).float().mean()),
        )
        for name, own, used in zip(rig.names, errors.unbind(1), counted.unbind(1))
    }


def describe_rig(recording: Recording, faults: list[Fault], bodies: Bodies | None) -> RigFindings:
    """The part of a summary that is about the rig."""
    calibration = recording.calibration
    return RigFindings(
        calibration=CalibrationSummary(
            format=calibration.format, units=calibration.units, up=calibration.up
        ),
        inputs=recording.notes[1:],
        cameras=_camera_errors(recording.rig, bodies),
        faults=[
            FaultSummary(kind=f.kind, cameras=list(f.cameras), message=f.message) for f in faults
        ],
    )
