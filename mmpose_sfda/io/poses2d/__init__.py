"""One camera's 2D poses, from the files of any tool in the table `POSE_FORMATS`.

Example:
    A new format is one function:

    >>> @POSE_FORMATS.register("Our lab's arrays", ".npy")
    ... def read_ours(path):
    ...     poses = np.load(path)  # (frames, instances, keypoints, 3)
    ...     return Poses2D.of_array(path, range(len(poses)), poses, Layout.listed(["head", "tail"]))
"""

import contextlib
import re
from pathlib import Path

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.footage import walk
from mmpose_sfda.io.formats import Format
from mmpose_sfda.io.poses2d import deeplabcut, json_files, predicted, sleap
from mmpose_sfda.io.poses2d.base import POSE_FORMATS, Poses2D

__all__ = [
    "POSE_FORMATS",
    "Poses2D",
    "deeplabcut",
    "find_pose_files",
    "json_files",
    "predicted",
    "read_poses2d",
    "sleap",
    "without_copies",
]

_MOST_TRIED = 100  # files in one folder


def _format_of(path: Path) -> Format[Poses2D] | None:
    with contextlib.suppress(InputError):  # reading it will say why, if it is needed
        return POSE_FORMATS.match(path)
    return None


def find_pose_files(path: Path) -> tuple[list[Path], list[Path]]:
    """The recordings at or under `path`; and the files that only have a pose format's suffix."""
    if path.name == "predictions.json" and predicted.is_predicted(path.parent):
        return [path.parent], []
    if _format_of(path):
        return [path], []
    suffixes = tuple(suffix for each in POSE_FORMATS for suffix in each.suffixes)
    folders: dict[Path, list[Path]] = {}
    for file in walk(path) if path.is_dir() else [path]:
        folders.setdefault(file.parent, []).append(file)
    found: list[Path] = []
    unread: list[Path] = []
    for folder, files in folders.items():
        if path.is_dir() and folder != path and _format_of(folder):
            found.append(folder)
            continue
        for file in [each for each in files if each.name.lower().endswith(suffixes)][:_MOST_TRIED]:
            (found if _format_of(file) else unread).append(file)
    return found, unread


def without_copies(paths: list[Path]) -> list[Path]:
    """One file of each recording. DeepLabCut and SLEAP save the same poses in two formats."""
    chosen: dict[tuple[Path, str], Path] = {}
    for path in sorted(paths, key=lambda each: each.suffix.lower() in (".h5", ".hdf5")):
        stem = re.sub(r"(?i)(\.analysis)?\.(h5|hdf5|csv|slp)$", "", path.name)
        chosen.setdefault((path.parent, stem if path.is_file() else f"{path.name}/"), path)
    return [path for path in paths if path in chosen.values()]


def read_poses2d(path: str | Path) -> Poses2D:
    """The poses of one camera, from a file or from a folder that holds one recording.

    Example:
        >>> poses = read_poses2d("cam1DLC_resnet50_reachMay4shuffle1_50000.csv")
        >>> poses.layout.keypoints, poses.span, poses.read(0).shape
        (('snout', 'tail'), range(0, 500), (1, 2, 3))
    """
    found, unread = find_pose_files(path := Path(path))
    if len(found := without_copies(found)) > 1:
        raise InputError(
            f"{path} holds several recordings, such as {found[0]} and {found[1]}. Name one with "
            "--camera NAME=PATH."
        )
    chosen = [*found, *unread, path][0]
    if not found and chosen.suffix.lower() == ".json":
        read_json(chosen)  # names the damage, if that is the cause
    return POSE_FORMATS.find(chosen).read(chosen)
