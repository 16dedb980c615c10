"""Finds each camera's footage and 2D poses in a user's folder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.camera_footage import footage_files
from mmpose_sfda.io.footage import RESULTS_MARK, VIDEO_SUFFIXES, natural_order
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.io.poses2d import (
    POSE_FORMATS,
    Poses2D,
    find_pose_files,
    read_poses2d,
    without_copies,
)
from mmpose_sfda.io.poses2d.predicted import is_predicted, predicted_clips

# DeepLabCut adds its model's name to the video's: cam1DLC_resnet50_reachMay4shuffle1_50000.csv
_SCORER = re.compile("(?<=.)(DLC|DeepCut)_.*")


@dataclass
class Inputs:
    """Each camera's 2D poses and footage, by its name; and the files that match no camera."""

    poses: dict[str, Poses2D] = field(default_factory=dict)
    footage: dict[str, Path] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)


def label(path: Path) -> str:
    """The part of a file's or folder's name that is compared with the cameras' names."""
    name = path.stem if path.is_file() else path.name
    if Path(name).suffix.lower() in VIDEO_SUFFIXES:  # cam1.mp4.csv, or a video that has moved
        name = Path(name).stem
    return _SCORER.sub("", name)


def check_cameras(given: Mapping[str, object], cameras: Sequence[str]) -> None:
    """Stop if an option is `given` for a camera that the calibration lacks."""
    if unknown := set(given) - set(cameras):
        raise InputError(
            f"There is no camera {min(unknown)}. The cameras are {', '.join(cameras)}."
        )


def _paired(cameras: Sequence[str], paths: Sequence[Path], inputs: Inputs) -> dict[str, Path]:
    chosen = pair(cameras, {path: label(path) for path in paths})
    inputs.unused += [str(path) for path in paths if path not in chosen.values()]
    return chosen


def _add_poses(
    inputs: Inputs, cameras: Sequence[str], entries: Sequence[Path], given: Mapping[str, Path]
) -> None:
    files = {path: find_pose_files(path) for path in [*entries, *given.values()]}
    chosen = _paired(cameras, without_copies([p for p in entries if files[p][0]]), inputs)
    chosen |= {name: path for name, path in given.items() if files[path][0]}
    # A camera's damaged or foreign file must not pass for no input. Reading it names the cause.
    for name in (name for name in [*cameras, *given] if name not in chosen):
        if inputs.footage.get(name) and not chosen:
            continue
        own = [given[name]] if name in given else [p for p in entries if _fits(name, p, cameras)]
        for path in (path for path in own if files[path][1]):
            read_poses2d(path)
    inputs.poses |= {name: read_poses2d(path) for name, path in chosen.items()}


def _fits(camera: str, path: Path, cameras: Sequence[str]) -> bool:
    try:
        return camera in pair(cameras, {path: label(path)})
    except InputError:
        return False


def find_inputs(
    cameras: Sequence[str],
    folder: Path | None,
    named: Mapping[str, str | Path],
    calibration: Path,
    with_poses: bool,
) -> Inputs:
    """The inputs of `cameras`: the paths `named` for them, and those in `folder` whose names match.

    Args:
        calibration: Its file, which may lie in `folder` and is no camera's input.
        with_poses: Whether to read 2D poses too, or only to find footage.
    """
    check_cameras(named, cameras)
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is no folder. Name one with an input for each camera.")
    inputs, rest = Inputs(), [name for name in cameras if name not in named]
    given = {name: Path(path).expanduser() for name, path in named.items()}
    entries: list[Path] = []
    if folder and is_predicted(folder):
        clips = predicted_clips(folder)
        inputs.poses = {name: clips[p]() for name, p in _paired(rest, list(clips), inputs).items()}
    elif folder:
        taken = {path.expanduser().resolve() for path in [calibration, *given.values()]}
        entries = [
            path
            for path in sorted(folder.iterdir(), key=natural_order)
            if path.resolve() not in taken and not path.name.startswith((".", "__MACOSX"))
            if is_predicted(path) or not (path / RESULTS_MARK).exists()
        ]
    # DeepLabCut's videos with the poses drawn on them bear its model's name too.
    filmed = [path for path in entries if not _SCORER.search(path.name) and footage_files(path)]
    inputs.footage = _paired(rest, filmed, inputs)
    inputs.footage |= {name: path for name, path in given.items() if footage_files(path)}
    if with_poses:
        _add_poses(inputs, rest, entries, given)
    else:  # our own results say where their footage is
        inputs.poses |= {name: read_poses2d(p) for name, p in given.items() if is_predicted(p)}
    for name, poses in inputs.poses.items():
        if poses.footage and poses.footage.exists():
            inputs.footage.setdefault(name, poses.footage)
    for name in given.keys() - inputs.footage.keys() - inputs.poses.keys():
        wanted = f"video, images or 2D poses ({POSE_FORMATS})" if with_poses else "video or images"
        raise InputError(f"{given[name]} holds no {wanted} for camera {name}. Check the path.")
    return inputs if with_poses else Inputs({}, inputs.footage, inputs.unused)
