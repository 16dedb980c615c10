"""From a user's calibration and files to a rig and its take."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmpose_sfda.apis.boxes import BoxOptions
from mmpose_sfda.apis.predicting import predict
from mmpose_sfda.apis.rig_cameras import SPOILERS, CameraOptions
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.io.calibration import Calibration
from mmpose_sfda.io.poses2d import Poses2D, read_predicted
from mmpose_sfda.io.rig_inputs import Inputs, find_inputs
from mmpose_sfda.io.take_layouts import named_layout, shared_layout
from mmpose_sfda.io.takes import Pictures, Take
from mmpose_sfda.rig.diagnosis.diagnosis import Fault
from mmpose_sfda.rig.diagnosis.timing import count_faults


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


@dataclass
class RigOptions(CameraOptions):
    """How to read a rig's cameras, and their 2D poses.

    Args:
        fps: The frame rate. Default: the videos'.
        keypoints: The 2D poses' layout, for files with no names: a metainfo file, or MMPose's name.
        pose2d: The config and checkpoint of a top-down model, for videos and images.
        predicting: The options of `predict`, for that model.
    """

    fps: float | None = None
    keypoints: str | Path | None = None
    pose2d: Sequence[str | Path] | None = None
    predicting: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, **options: Any) -> RigOptions:
        """From the options of a command, whose unknown ones are those of `predict`."""
        own = cls.taken_from(options)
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
        calibration = self._calibration(path)
        everyone, offsets = calibration.rig.names, dict(self.offsets or {})
        named = named_layout(self.keypoints) if self.keypoints else None
        inputs, names = Inputs(), everyone
        if source or self.cameras:
            root = Path(source).expanduser() if source else None
            inputs = find_inputs(
                everyone, root, dict(self.cameras or {}), Path(path), not self.pose2d
            )
            found = inputs.poses or inputs.pictures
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
                shared_layout(sources, named),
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


def _predicted_by_camera(folder: Path, pictures: Mapping[str, Pictures]) -> dict[str, Poses2D]:
    found = {path.resolve(): poses for path, poses in read_predicted(folder).items()}
    for name, each in pictures.items():
        if each.path.resolve() not in found:
            raise InputError(
                f"{each.path} has its images in subfolders. Name their folder with --camera "
                f"{name}=PATH."
            )
    return {name: found[each.path.resolve()] for name, each in pictures.items()}
