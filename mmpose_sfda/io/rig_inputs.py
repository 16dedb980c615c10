"""Finds each camera's footage and 2D poses in a user's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.footage import IMAGE_SUFFIXES, RESULTS_MARK, VIDEO_SUFFIXES, natural_order, walk
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.io.poses2d import (
    Poses2D,
    read_frame_files,
    read_mmpose_video,
    read_predicted,
)


@dataclass
class Inputs:
    """Each camera's files, by its name."""

    poses: dict[str, Poses2D] = field(default_factory=dict)
    pictures: dict[str, Path] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)


def _is_predicted(path: Path) -> bool:
    return (path / "predictions.json").is_file()


def _kinds(path: Path) -> set[str]:
    """Whether a file or folder holds `poses`, `pictures` or both."""
    if _is_predicted(path) or (path / RESULTS_MARK).exists():
        return {"poses"} if _is_predicted(path) else set()
    suffixes = {each.suffix.lower() for each in (walk(path) if path.is_dir() else [path])}
    shows = suffixes & (IMAGE_SUFFIXES if path.is_dir() else VIDEO_SUFFIXES)
    return {kind for kind, held in (("poses", ".json" in suffixes), ("pictures", shows)) if held}


def _add_poses(inputs: Inputs, camera: str, path: Path) -> None:
    if _is_predicted(path):
        found = read_predicted(path)
        if len(found) != 1:
            raise InputError(f"{path} has the poses of {len(found)} clips. Name it as the INPUT.")
        _add_predicted(inputs, camera, *found.popitem())
        return
    files = [
        each for each in (walk(path) if path.is_dir() else [path]) if each.suffix.lower() == ".json"
    ]
    if len(files) == 1 and (path.is_file() or "frame_id" in str(read_json(files[0]))):
        inputs.poses[camera] = read_mmpose_video(files[0])
    else:
        inputs.poses[camera] = read_frame_files(path, files)


def _add_predicted(inputs: Inputs, camera: str, footage: Path, poses: Poses2D) -> None:
    inputs.poses[camera] = poses
    if footage.exists():
        inputs.pictures.setdefault(camera, footage)


def label(path: Path) -> str:
    """What is compared with the cameras' names."""
    return path.stem if path.suffix.lower() in {".json", *VIDEO_SUFFIXES} else path.name


def find_inputs(
    cameras: Sequence[str],
    folder: Path | None,
    named: Mapping[str, str | Path],
    calibration: Path,
    with_poses: bool,
) -> Inputs:
    """The files of `cameras`: those `named`, and those in `folder` whose names match."""
    if unknown := set(named) - set(cameras):
        raise InputError(
            f"There is no camera {min(unknown)}. The cameras are {', '.join(cameras)}."
        )
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is no folder. Name one with an input for each camera.")
    inputs, rest = Inputs(), [name for name in cameras if name not in named]
    given = {name: Path(path).expanduser() for name, path in named.items()}
    entries: list[Path] = []
    if folder and _is_predicted(folder):
        found = read_predicted(folder)
        for camera, footage in pair(rest, {path: label(path) for path in found}).items():
            _add_predicted(inputs, camera, footage, found[footage])
    elif folder:
        taken = {path.resolve() for path in [calibration, *given.values()]}
        entries = [p for p in folder.iterdir() if p.resolve() not in taken and p.name[0] != "."]
    kinds = {path: _kinds(path) for path in [*sorted(entries, key=natural_order), *given.values()]}
    for name, path in given.items():
        if not path.exists() or not kinds[path]:
            raise InputError(
                f"{path} holds no video, images or 2D poses for camera {name}. Check the path."
            )
    for kind in ("pictures", "poses") if with_poses else ("pictures",):
        offered = {path: label(path) for path in kinds if kind in kinds[path] and path in entries}
        chosen = pair(rest, offered) | {n: p for n, p in given.items() if kind in kinds[p]}
        inputs.unused += [str(path) for path in offered if path not in chosen.values()]
        for camera, path in chosen.items():
            if kind == "poses":
                _add_poses(inputs, camera, path)
            else:
                inputs.pictures[camera] = path
    return inputs if with_poses else replace(inputs, poses={})
