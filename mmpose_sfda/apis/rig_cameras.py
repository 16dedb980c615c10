"""Reads a user's calibration, pairs its cameras with their inputs, and fits it to their footage."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.calibrated_rig import read_clocks
from mmpose_sfda.io.calibration import Calibration, read_calibration
from mmpose_sfda.io.camera_footage import CameraFootage
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.io.poses2d import POSE_FORMATS, Poses2D
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.io.rig_inputs import Inputs, check_cameras, find_inputs, label
from mmpose_sfda.io.videos import Video
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.rig.diagnosis.sanity import size_faults

_FATAL_FAULTS = {"rotated", "resized"}  # footage with one cannot be triangulated


class CameraTiming(NamedTuple):
    """How one camera was synchronised.

    Attributes:
        clock: Its frame numbers against the rig's.
        by: What gave that clock: the `files` as they are, an `option`, the `calibration`, the
            videos' `rates`, their `sound`, or the `poses`.
        confirmed: Whether the 2D poses bear it out. They cannot if nobody moves.
    """

    clock: Clock
    by: str
    confirmed: bool


@dataclass
class Recording:
    """A rig and each camera's inputs. Where there are inputs, a camera with none is left out.

    Attributes:
        rig: The cameras, fitted to the size of their footage.
        sized: Whether the size that was calibrated is known.
        poses: Each camera's 2D poses, if the inputs have any.
        footage: The videos or images of those cameras that have them.
        faults: What the files alone show to be wrong.
        notes: How the inputs were paired, read and synchronised, as it is printed.
        stored: The clocks that the calibration's file holds, by camera.
        timing: Each camera's clock and how it was found, once the cameras are synchronised.
    """

    calibration: Calibration
    rig: Rig
    sized: bool
    poses: dict[str, Poses2D]
    footage: dict[str, CameraFootage] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stored: dict[str, Clock] = field(default_factory=dict)
    timing: dict[str, CameraTiming] = field(default_factory=dict)

    @property
    def videos(self) -> dict[str, Video]:
        """Each camera's frames and times: its video's or, without that, what its poses stored."""
        inputs: list[tuple[str, Any]] = [*self.poses.items(), *self.footage.items()]
        return {name: each.video for name, each in inputs if each.video}

    def note(self, *lines: str) -> None:
        """Tell the user, now and in the summary."""
        self.notes += lines
        for line in lines:
            print(line, flush=True)

    def check_usable(self) -> None:
        """Stop if the footage has a fault that rules out triangulation."""
        if fatal := [fault.message for fault in self.faults if fault.kind in _FATAL_FAULTS]:
            raise InputError(" ".join(fatal))


@dataclass
class CameraOptions:
    """How to read a calibration, and which input belongs to which camera.

    Args:
        units: The calibration's: `mm`, `cm`, `m` or `in`. Default: its format's.
        up: Its axis that points up, such as `z` or `-y`. Default: its format's.
        image_size: The (width, height) that was calibrated, for a file that does not say.
        offsets: By camera: how many frames later than the others it shows each moment.
        cameras: By camera: its input, where the names do not tell.
    """

    units: str | None = None
    up: str | None = None
    image_size: Sequence[int] | None = None
    offsets: Mapping[str, int] | None = None
    cameras: Mapping[str, str | Path] | None = None

    def clips(
        self, path: str | Path, inputs: Sequence[str | Path], footage: Footage
    ) -> tuple[Recording, RigClips]:
        """Place the clips of `footage` in the rig whose calibration is at `path`, by `offsets`.

        Args:
            inputs: Where `footage` was found: the rig's folder, or a path for each camera.
        """
        calibration, named = self._calibration(path), dict(self.cameras or {})
        everyone, paths = calibration.rig.names, [Path(each).expanduser() for each in inputs]
        if len(paths) > 1:
            taken = {Path(each).expanduser().resolve() for each in named.values()}
            offered = {each: label(each) for each in paths if each.resolve() not in taken}
            named |= pair([name for name in everyone if name not in named], offered)
        folder = paths[0] if len(paths) == 1 and paths[0].is_dir() else None
        found = find_inputs(everyone, folder, named, Path(path), with_poses=False)
        recording = self._recording(calibration, found, ", ".join(map(str, inputs)))
        recording.stored = read_clocks(path)
        recording.check_usable()
        clips = RigClips.of(recording.rig, recording.footage, dict(self.offsets or {}), footage)
        for view, name in enumerate(recording.rig.names):
            if view not in clips.views:
                absent = recording.footage[name].path
                raise InputError(f"{absent} is not among the inputs. Add it to them.")
        return recording, clips

    def _calibration(self, path: str | Path) -> Calibration:
        calibration = read_calibration(path, self.units, self.up)
        check_cameras(dict(self.offsets or {}), calibration.rig.names)
        return calibration

    def _recording(self, calibration: Calibration, inputs: Inputs, origin: str | None) -> Recording:
        """The cameras that have one of the `inputs` found in `origin`; without that, all."""
        whole, found = calibration.rig, inputs.poses or inputs.footage
        names = [name for name in whole.names if name in found or not origin]
        if origin and len(names) < 2:
            raise InputError(
                f"{origin} has the input of {len(names)} of the cameras {', '.join(whole.names)}, "
                "and a rig needs 2. Name a video, folder or file after each camera, or give "
                f"--camera NAME=PATH. 2D poses may be: {POSE_FORMATS}."
            )
        sized = calibration.sized or bool(self.image_size)
        recording = Recording(calibration, whole, sized, inputs.poses)
        recording.note(*_pairing(calibration, inputs, names))
        for name in names:
            if name in inputs.footage:
                _add_footage(recording, name, inputs.footage[name])
        known: list[tuple[str, Any]] = [*recording.poses.items(), *recording.footage.items()]
        sizes = {name: each.size for name, each in known if each.size}
        cameras = {name: whole.cameras.take(whole.names.index(name)) for name in names}
        for name, camera in cameras.items():
            if size := self.image_size or (None if calibration.sized else sizes.get(name)):
                cameras[name] = camera._replace(size=torch.tensor(size).float())
        faults, recording.rig = size_faults(Rig.of(cameras), sizes)
        recording.faults += faults
        return recording


def _add_footage(recording: Recording, name: str, path: Path) -> None:
    """Open a camera's footage. If the camera has 2D poses, it can do without."""
    poses = recording.poses.get(name)
    try:
        footage = CameraFootage(path)
    except InputError as error:
        if not poses:
            raise
        message = f"The footage of camera {name} is left out. {error}"
        recording.faults.append(Fault("footage", (name,), message))
        return
    if poses and poses.size not in (None, footage.size):
        recording.note(f"  {path} is left out: the poses were found in footage of another size")
        return
    recording.footage[name] = footage
    if footage.video and footage.video.fault:
        recording.faults.append(Fault("footage", (name,), footage.video.fault))


def _pairing(calibration: Calibration, inputs: Inputs, names: Sequence[str]) -> Iterator[str]:
    everyone = calibration.rig.names
    read = f"in {calibration.format}'s format, in {calibration.units} with {calibration.up} up"
    yield f"{len(everyone)} cameras {read if calibration.format else 'to calibrate'}"
    for name in everyone if inputs.poses or inputs.footage else ():
        poses = inputs.poses.get(name)
        paths = dict.fromkeys(
            str(p) for p in (poses and poses.origin, inputs.footage.get(name)) if p
        )
        yield f"  {name}: {' and '.join(paths) if name in names else 'no input, so it is left out'}"
    yield from (f"  no camera: {path}" for path in dict.fromkeys(inputs.unused))
