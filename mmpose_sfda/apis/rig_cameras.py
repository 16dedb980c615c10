"""A user's calibration, paired with its cameras' footage and fitted to it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch

from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.io.calibration import Calibration, read_calibration
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.io.rig_inputs import Inputs, find_inputs, label
from mmpose_sfda.io.takes import Pictures
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.rig.diagnosis.sanity import size_faults
from mmpose_sfda.rig.diagnosis.timing import rate_faults

SPOILERS = {"rotated", "resized", "rate"}  # faults in the footage that leave nothing to triangulate


@dataclass
class CameraOptions:
    """How to read a calibration, and which input is whose.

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

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Those of a command's `options` that are fields here. They are removed from it."""
        return {each.name: options.pop(each.name) for each in fields(cls) if each.name in options}

    def clips(self, path: str | Path, inputs: Sequence[str | Path], footage: Footage) -> RigClips:
        """The rig of `footage`, whose `inputs` are a rig's folder or each a camera's own."""
        calibration, named = self._calibration(path), dict(self.cameras or {})
        everyone, paths = calibration.rig.names, [Path(each).expanduser() for each in inputs]
        if len(paths) > 1:
            taken = {Path(each).expanduser().resolve() for each in named.values()}
            offered = {each: label(each) for each in paths if each.resolve() not in taken}
            named |= pair([name for name in everyone if name not in named], offered)
        folder = paths[0] if len(paths) == 1 and paths[0].is_dir() else None
        found = find_inputs(everyone, folder, named, Path(path), with_poses=False)
        names = self._paired(everyone, found.pictures, ", ".join(map(str, inputs)))
        pictures = {name: Pictures(found.pictures[name]) for name in names}
        rig = self._checked(calibration, found, names, pictures, SPOILERS)[1]
        clips = RigClips.of(rig, pictures, dict(self.offsets or {}), footage)
        if absent := [name for view, name in enumerate(names) if view not in clips.views]:
            raise InputError(f"{pictures[absent[0]].path} is not among the inputs. Add it to them.")
        return clips

    def _calibration(self, path: str | Path) -> Calibration:
        calibration = read_calibration(path, self.units, self.up)
        everyone = calibration.rig.names
        if unknown := set(dict(self.offsets or {})) - set(everyone):
            raise InputError(
                f"There is no camera {min(unknown)}. The cameras are {', '.join(everyone)}."
            )
        return calibration

    @staticmethod
    def _paired(everyone: Sequence[str], found: Collection[str], origin: Any) -> tuple[str, ...]:
        if len(names := tuple(name for name in everyone if name in found)) < 2:
            raise InputError(
                f"{origin} has the input of {len(names)} of the cameras {', '.join(everyone)}, "
                "and a rig needs 2. Name a video or folder after each camera, or give --camera "
                "NAME=PATH."
            )
        return names

    def _checked(
        self,
        calibration: Calibration,
        inputs: Inputs,
        names: Sequence[str],
        pictures: Mapping[str, Pictures],
        refuse: Collection[str],
    ) -> tuple[list[Fault], Rig, list[str]]:
        """The faults of the footage, the rig that fits it, and the pairing, which is printed."""
        notes = list(self._notes(calibration, inputs, names))
        print("\n".join(notes), flush=True)
        faults, rig = self._sized(calibration, names, pictures)
        faults += rate_faults(pictures)
        if spoilers := [fault.message for fault in faults if fault.kind in refuse]:
            raise InputError(" ".join(spoilers))
        return faults, rig, notes

    def _notes(
        self, calibration: Calibration, inputs: Inputs, names: Sequence[str]
    ) -> Iterator[str]:
        everyone = calibration.rig.names
        yield (
            f"{len(everyone)} cameras in {calibration.format}'s format, in {calibration.units} "
            f"with {calibration.up} up"
        )
        for name in everyone if inputs.poses or inputs.pictures else ():
            poses = inputs.poses.get(name)
            paths = dict.fromkeys(
                str(p) for p in (poses and poses.origin, inputs.pictures.get(name)) if p
            )
            yield (
                f"  {name}: "
                f"{' and '.join(paths) if name in names else 'no input, so it is left out'}"
            )
        yield from (f"  no camera: {path}" for path in inputs.unused)

    def _sized(
        self, calibration: Calibration, names: Sequence[str], pictures: Mapping[str, Pictures]
    ) -> tuple[list[Fault], Rig]:
        """The cameras `names`, fitted to the size of their footage."""
        whole, sizes = calibration.rig, {name: each.size for name, each in pictures.items()}
        cameras = {name: whole.cameras.take(whole.names.index(name)) for name in names}
        for name, camera in cameras.items():
            if size := self.image_size or (None if calibration.sized else sizes.get(name)):
                cameras[name] = camera._replace(size=torch.tensor(size).float())
        return size_faults(Rig.of(cameras), sizes)
