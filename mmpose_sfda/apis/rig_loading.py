"""From a user's calibration, files and options to a rig and its 2D poses."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmpose_sfda.apis.boxes import BoxOptions, Categories
from mmpose_sfda.apis.predicting import predict
from mmpose_sfda.apis.rig_cameras import CameraOptions, Recording
from mmpose_sfda.apis.rig_timing import find_timing, guess_clocks, recorded_of, set_timing
from mmpose_sfda.apis.run_folder import fingerprint
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.io.calibrated_rig import read_clocks
from mmpose_sfda.io.calibration import Calibration
from mmpose_sfda.io.camera_names import camera_names
from mmpose_sfda.io.files import write_text
from mmpose_sfda.io.footage import natural_order
from mmpose_sfda.io.index_cache import stamp
from mmpose_sfda.io.poses2d import POSE_FORMATS, Poses2D
from mmpose_sfda.io.poses2d.predicted import predicted_clips
from mmpose_sfda.io.results import mark_results
from mmpose_sfda.io.rig_inputs import Inputs, check_cameras, find_inputs
from mmpose_sfda.io.rig_layouts import named_layout, shared_layout
from mmpose_sfda.io.rig_poses import RigPoses, numbered_like
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.rig.diagnosis.timing import count_faults

_MOST_CAMERAS = 64


@dataclass
class RigOptions(CameraOptions):
    """How to read a rig's cameras and their 2D poses. `rig_check` describes each option."""

    fps: float | None = None
    keypoints: str | Path | None = None
    pose2d: Sequence[str | Path] | None = None
    boxes: str | Path | None = None
    detector: Sequence[str | Path] | None = None
    categories: Categories | None = None
    min_score: float = 0.3
    device: str | None = None

    def __post_init__(self) -> None:
        self._box_options = BoxOptions(self.boxes, self.detector, self.categories, self.min_score)
        if self.fps is not None and not 0 < self.fps < 1e6:
            raise InputError(f"--fps must be above 0, not {self.fps}.")

    def open(self, path: str | Path, source: str | Path | None) -> Recording:
        """The calibration at `path`, with each camera's inputs in `source`. No model runs yet."""
        return self._opened(self._calibration(path), path, source)

    def _opened(
        self, calibration: Calibration, path: str | Path, source: str | Path | None
    ) -> Recording:
        inputs = Inputs()
        if self.keypoints:
            named_layout(self.keypoints)  # refuses a wrong one before the 2D model's long work
        if origin := str(source) if source else "--camera" if self.cameras else None:
            folder, named = Path(source).expanduser() if source else None, dict(self.cameras or {})
            inputs = find_inputs(calibration.rig.names, folder, named, Path(path), not self.pose2d)
        recording = self._recording(calibration, inputs, origin)
        recording.stored = read_clocks(path)
        return recording

    def open_usable(self, path: str | Path, source: str | Path | None) -> Recording:
        """As `open`, for a recording that must give 2D poses and be fit to triangulate."""
        return self._usable(self.open(path, source))

    def open_to_calibrate(self, path: str | Path | None, source: str | Path | None) -> Recording:
        """As `open_usable`, with the cameras in the natural order of their names.

        Without a calibration, they are named after their inputs and have nothing but a size.
        """
        calibration = self._calibration(path) if path else self._blank(source)
        names, cameras = calibration.rig.names, calibration.rig.cameras
        order = sorted(range(len(names)), key=lambda view: natural_order(Path(names[view])))
        rig = Rig(tuple(names[view] for view in order), cameras.take(order))
        recording = self._usable(self._opened(calibration._replace(rig=rig), path or "", source))
        sizes = zip(recording.rig.names, recording.rig.cameras.size)
        if unsized := [name for name, size in sizes if size.max() <= 1]:
            raise InputError(
                f"The 2D poses of camera {', '.join(unsized)} do not say how large its images "
                "are. Give --image-size WIDTHxHEIGHT, or put each video beside its poses."
            )
        return recording

    def _blank(self, source: str | Path | None) -> Calibration:
        """A camera of one pixel for each input."""
        named = {name: Path(path) for name, path in dict(self.cameras or {}).items()}
        folder, taken = source and Path(source).expanduser(), list(named.values())
        found = camera_names(folder, taken, not self.pose2d) if folder else []
        if not 2 <= len(names := list(dict.fromkeys([*named, *found]))) <= _MOST_CAMERAS:
            raise InputError(
                f"{source or 'The command'} has the input of {len(names)} camera(s), and `rig "
                f"calibrate` takes from 2 to {_MOST_CAMERAS}. Name a folder with a video, an image "
                f"folder or 2D poses for each. 2D poses may be: {POSE_FORMATS}."
            )
        check_cameras(dict(self.offsets or {}), names)
        camera = Camera.of(np.eye(3), np.eye(3), np.zeros(3), (1, 1))
        return Calibration(Rig.of(dict.fromkeys(names, camera)), "", "mm", "z", sized=False)

    def _usable(self, recording: Recording) -> Recording:
        recording.check_usable()
        if not self.gives_poses(recording):
            raise InputError(
                "The input has no 2D poses. Name a folder that has, or give --pose2d CONFIG "
                "CHECKPOINT with --detector or --boxes."
            )
        return recording

    def gives_poses(self, recording: Recording) -> bool:
        """Whether it has 2D poses, or footage and a model to find them."""
        return bool(recording.poses or (self.pose2d and recording.footage))

    def poses(self, recording: Recording, folder: Path, trained: Sequence[str] = ()) -> RigPoses:
        """All cameras' 2D poses, synchronised. Their timing and faults are added to `recording`.

        Args:
            folder: The command's results. Those of the 2D model go to `poses2d` in it.
            trained: The keypoints of the 3D model that the poses are for, if there is one.
        """
        own = self.unsynchronised(recording, folder, trained)
        guesses = guess_clocks(recording, own.numbers, dict(self.offsets or {}))
        set_timing(recording, find_timing(recording.rig, recorded_of(own), guesses, own.fps))
        clocks = [recording.timing[name].clock for name in own.names]
        for name, clock in zip(own.names, clocks):
            if name in recording.footage and not clock.is_shift:
                recording.footage[name].clock = clock
        poses = own.on_clocks(clocks)
        # Files of unequal lengths are no fault once the poses show the cameras to be in step.
        confirmed = all(timing.confirmed for timing in recording.timing.values())
        recording.faults += [f for f in count_faults(poses) if len(f.cameras) == 1 or not confirmed]
        return poses

    def unsynchronised(
        self, recording: Recording, folder: Path, trained: Sequence[str] = ()
    ) -> RigPoses:
        """As `poses`, but each camera's frames keep their own numbers."""
        names, videos = recording.rig.names, recording.videos
        found = recording.poses or self._predicted(recording, folder)
        sources = [numbered_like(found[n], videos[n]) if n in videos else found[n] for n in names]
        named = named_layout(self.keypoints) if self.keypoints else None
        layout, keypoints, notes = shared_layout(sources, named, trained)
        recording.note(*(f"  {n}: {s.note}" for n, s in zip(names, sources) if s.note), *notes)
        timed = [videos.get(name) for name in names]
        return RigPoses(names, sources, keypoints, layout, [0] * len(names), timed, self.fps)

    def model_fingerprint(self) -> str:
        """Of the 2D model and its boxes, however the options are spelled; empty without one."""
        if not self.pose2d:
            return ""
        models = [self.pose2d, *([self.detector] if self.detector else [])]
        return fingerprint(
            [read_config(config).to_dict() for config, _ in models],
            *(str(checkpoint) for _, checkpoint in models),
            str(self.boxes),
            sorted(self._box_options.categories or ()),
            float(self.min_score),
        )

    def _predicted(self, recording: Recording, folder: Path) -> dict[str, Poses2D]:
        """Run the 2D model, unless a run that stopped later on left the same results."""
        results, scratch = folder / "poses2d", folder / ".unfinished-poses2d"
        paths = {name: each.path for name, each in recording.footage.items()}
        made_of = fingerprint(self.model_fingerprint(), footage_stamps(recording))
        record = results / ".inputs"
        if not record.is_file() or record.read_text() != made_of:
            config, checkpoint = self.pose2d or ()
            shutil.rmtree(scratch, ignore_errors=True)
            predict(
                config,
                checkpoint,
                list(paths.values()),
                scratch,
                boxes=self.boxes,
                detector=self.detector,
                categories=self.categories,
                min_score=self.min_score,
                device=self.device,
            )
            write_text(scratch / record.name, made_of)
            mark_results(folder)
            shutil.rmtree(results, ignore_errors=True)
            scratch.rename(results)
        found = {path.resolve(): read for path, read in predicted_clips(results).items()}
        return {name: found[path.resolve()]() for name, path in paths.items()}


def footage_stamps(recording: Recording) -> dict[str, list]:
    """The path, size and time of change of each camera's video or images."""
    return {
        name: stamp(path.resolve() for path in each.images.values() or [each.path])
        for name, each in recording.footage.items()
    }
