"""From a user's calibration and files to a rig and its take."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mmpose_sfda.apis.boxes import BoxOptions
from mmpose_sfda.apis.predicting import predict
from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.evaluation.rigs.diagnosis import Fault
from mmpose_sfda.evaluation.rigs.sanity import size_faults
from mmpose_sfda.evaluation.rigs.timing import count_faults, rate_faults
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.io.calibration import Calibration, read_calibration
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.io.poses2d import Poses2D, read_predicted
from mmpose_sfda.io.rig_clips import RigClips
from mmpose_sfda.io.rig_inputs import Inputs, find_inputs, label
from mmpose_sfda.io.takes import Pictures, Take
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.metainfo import inline_metainfo, layout_of
from mmpose_sfda.skeletons.names import match_names

SPOILERS = {"rotated", "resized", "rate"}  # faults in the footage that leave nothing to triangulate


@dataclass
class Recording:
    """A rig, with what its cameras recorded. Only cameras that have an input are in it."""

    calibration: Calibration
    rig: Rig
    take: Take | None  # None without 2D poses
    pictures: dict[str, Pictures]
    sized: bool  # whether the cameras' image sizes are known
    fps: float | None
    faults: list[Fault]
    notes: list[str]


def _named_layout(name: str | Path) -> Layout:
    stock = MMPOSE_FILES / "configs/_base_/datasets"
    path = Path(name).expanduser() if str(name).endswith(".py") else stock / f"{name}.py"
    if not path.is_file():
        raise InputError(
            f"There is no keypoint layout {name}. Give --keypoints a metainfo .py file, or the "
            "name of one of MMPose's, such as coco, halpe26 or ap10k."
        )
    return layout_of(inline_metainfo(dict(from_file=str(path))))


def _layout(sources: Sequence[Poses2D], named: Layout | None) -> Layout:
    """The first camera's. Keypoints with no names are numbered, and match by place."""
    used = [source for source in sources if source.count] or list(sources[:1])
    for source in used:
        source.layout = named or source.layout
    numbered = Layout.listed([f"keypoint_{n}" for n in range(used[0].count)])
    layout = used[0].layout or numbered
    for source in used:
        own = (source.layout or numbered).keypoints
        if source.count and len(own) != source.count:
            raise InputError(
                f"{source.origin} has {source.count} keypoints, not {len(own)}. Use one model for "
                "all cameras, and give --keypoints its layout."
            )
        if own and all(index is None for index in match_names(layout.keypoints, own)):
            raise InputError(
                f"{used[0].origin} and {source.origin} share no keypoint name. Use one model for "
                "all cameras, or give --keypoints."
            )
    return layout


@dataclass
class RigOptions:
    """How to read a rig's calibration and inputs.

    Args:
        units: The calibration's: `mm`, `cm`, `m` or `in`. Default: its format's.
        up: Its axis that points up, such as `z` or `-y`. Default: its format's.
        fps: The frame rate. Default: the videos'.
        image_size: The (width, height) that was calibrated, for a file that does not say.
        offsets: By camera: how many frames later than the others it shows each moment.
        cameras: By camera: its input, where the names do not tell.
        keypoints: The 2D poses' layout, for files with no names: a metainfo file, or MMPose's name.
        pose2d: The config and checkpoint of a top-down model, for videos and images.
        predicting: The options of `predict`, for that model.
    """

    units: str | None = None
    up: str | None = None
    fps: float | None = None
    image_size: Sequence[int] | None = None
    offsets: Mapping[str, int] | None = None
    cameras: Mapping[str, str | Path] | None = None
    keypoints: str | Path | None = None
    pose2d: Sequence[str | Path] | None = None
    predicting: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, **options: Any) -> "RigOptions":
        """From the options of a command, whose unknown ones are those of `predict`."""
        own = {name: options.pop(name) for name in cls.__annotations__ if name in options}
        BoxOptions(**{k: v for k, v in options.items() if k != "device"})  # refuses a misspelt one
        made = cls(**own, predicting=options)
        if made.fps is not None and not 0 < made.fps < 1e6:
            raise InputError(f"--fps must be above 0, not {made.fps}.")
        return made

    def load(
        self,
        path: str | Path,
        source: str | Path | None,
        folder: Path,
        refuse: Collection[str] = (),
    ) -> Recording:
        """The recording in `source`. A 2D model's results go to `folder/poses2d`.

        Args:
            refuse: The kinds of fault in the footage that are an error, before that model runs.
        """
        calibration = read_calibration(path, self.units, self.up)
        everyone, offsets = calibration.rig.names, dict(self.offsets or {})
        named = _named_layout(self.keypoints) if self.keypoints else None
        self._check_names(everyone)
        inputs, names = Inputs(), everyone
        if source or self.cameras:
            root = Path(source).expanduser() if source else None
            inputs = find_inputs(
                everyone, root, dict(self.cameras or {}), Path(path), not self.pose2d
            )
            found = inputs.pictures if self.pose2d or not inputs.poses else inputs.poses
            names = self._paired(everyone, found, source or "--camera")
        pictures = {
            name: Pictures(inputs.pictures[name]) for name in names if name in inputs.pictures
        }
        faults, rig, notes = self._checked(calibration, inputs, names, pictures, refuse)
        if self.pose2d and pictures:
            config, checkpoint = self.pose2d
            paths = [each.path for each in pictures.values()]
            predict(config, checkpoint, paths, folder / "poses2d", **(self.predicting or {}))
            inputs.poses = _predicted_by_camera(folder / "poses2d", pictures)
        take = None
        if inputs.poses:
            sources = [inputs.poses[name] for name in names]
            first = min(each.numbers.start for each in sources)
            take = Take(
                names,
                sources,
                _layout(sources, named),
                [first + offsets.get(name, 0) for name in names],
            )
            faults += count_faults(take)
        fps = self.fps or next((each.fps for each in pictures.values() if each.fps), None)
        sized = calibration.sized or bool(self.image_size)
        return Recording(calibration, rig, take, pictures, sized, fps, faults, notes)

    def load_poses(
        self, path: str | Path, source: str | Path | None, folder: Path
    ) -> tuple[Recording, Take]:
        """As `load`, for a recording that must have 2D poses and be fit to triangulate."""
        recording = self.load(path, source, folder, refuse=SPOILERS)
        if recording.take is None:
            raise InputError(
                "The input has no 2D poses. Name a folder that has, or give --pose2d CONFIG "
                "CHECKPOINT with --detector or --boxes."
            )
        return recording, recording.take

    def clips(self, path: str | Path, inputs: Sequence[str | Path], footage: Footage) -> RigClips:
        """The rig of `footage`, whose `inputs` are a rig's folder or each a camera's own."""
        calibration, named = read_calibration(path, self.units, self.up), dict(self.cameras or {})
        everyone, paths = calibration.rig.names, [Path(each).expanduser() for each in inputs]
        self._check_names(everyone)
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

    def _check_names(self, everyone: Sequence[str]) -> None:
        if unknown := set(dict(self.offsets or {})) - set(everyone):
            raise InputError(
                f"There is no camera {min(unknown)}. The cameras are {', '.join(everyone)}."
            )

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
            poses = None if self.pose2d else inputs.poses.get(name)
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


def _predicted_by_camera(folder: Path, pictures: Mapping[str, Pictures]) -> dict[str, Poses2D]:
    found = {path.resolve(): poses for path, poses in read_predicted(folder).items()}
    for name, each in pictures.items():
        if each.path.resolve() not in found:
            raise InputError(
                f"{each.path} has its images in subfolders. Name their folder with --camera "
                f"{name}=PATH."
            )
    return {name: found[each.path.resolve()] for name, each in pictures.items()}
