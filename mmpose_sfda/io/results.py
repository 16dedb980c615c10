"""A command's folder of results."""

import contextlib
import itertools
import json
import os
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmpose_sfda.errors import InputError, check_version
from mmpose_sfda.io.files import read_json, write_text
from mmpose_sfda.io.footage import RESULTS_MARK

FORMAT_VERSION = 1
_WRITING, _SET_ASIDE = ".writing", ".unfinished"
# What file browsers, disks and our own bookkeeping put into a folder.
_CLUTTER = (
    *(".DS_Store", "._*", ".directory", ".ipynb_checkpoints", ".gitkeep", ".gitignore"),
    *("Thumbs.db", "desktop.ini", "lost+found"),
    *(RESULTS_MARK, _WRITING, ".lock", ".poses2d", ".*.partial*", f"{_SET_ASIDE}*"),
)
# What commands write before their summary. Anything else may be the user's, and is never moved.
_EARLY_RESULTS = (
    *("predictions.json", "videos", "poses3d.json", "*.trc", "overlay.mp4", "rig.png"),
    *("data", "source", "adapt", "model", "before_after.png", "*.c3d", "person_*.csv"),
    *("calibration.toml", "labeled-data", "config.yaml", "labels.slp", "suggested.png"),
)
_REUSED = "poses2d"  # a rig's 2D poses are long work, and record what they were made of
_writing: dict[Path, FileLock] = {}  # held from `mark_results` to `write_summary`


def unused_folder(name: str) -> Path:
    """`work_dirs/<name>`, numbered if that exists."""
    return _first_free(Path("work_dirs"), name)


def _first_free(parent: Path, name: str) -> Path:
    folders = (parent / (f"{name}_{n}" if n > 1 else name) for n in itertools.count(1))
    return next(folder for folder in folders if not os.path.lexists(folder))


def _is_one_of(path: Path, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)


def _check_nobody_writes(folder: Path) -> None:
    if folder.resolve() in _writing or not (folder / _WRITING).exists():
        return
    try:
        with FileLock(folder / _WRITING, timeout=0):
            pass
    except Timeout as error:
        raise InputError(
            f"Another process is running in {folder}. Wait for it, or choose another --out."
        ) from error


def check_unused(path: str | Path) -> Path:
    """Stop unless `path` is an empty folder, or one that can be made.

    What a failed command left there is moved into `.unfinished` inside it, except a rig's 2D poses.
    """
    path = Path(path).expanduser()
    nearest = next(filter(os.path.lexists, (path.absolute(), *path.absolute().parents)))
    if nearest.is_symlink() and not nearest.exists():
        raise InputError(
            f"Cannot make {path}: {nearest} is a link to {nearest.readlink()}, which does not "
            "exist. Make that folder, or choose another --out."
        )
    access = os.W_OK | os.X_OK | (os.R_OK if path.exists() else 0)
    if not nearest.is_dir() or not os.access(nearest, access):
        raise InputError(
            f"Cannot make {path}: {nearest} is no writable folder. Choose another --out."
        )
    if not path.exists():
        return path
    _check_nobody_writes(path)
    marked = (path / RESULTS_MARK).exists()
    staying = (*_CLUTTER, _REUSED) if marked else _CLUTTER
    if not (held := [each for each in path.iterdir() if not _is_one_of(each, staying)]):
        return path
    if not marked or not all(_is_one_of(each, _EARLY_RESULTS) for each in held):
        raise InputError(f"{path} is not empty. Choose another --out, or remove it.")
    (aside := _first_free(path, _SET_ASIDE)).mkdir()
    for each in held:
        each.rename(aside / each.name)
    print(f"What an unfinished command left in {path} is now in {aside}.", flush=True)
    return path


def new_folder(path: str | Path) -> Path:
    """Make the output folder `path`, which must hold nothing yet."""
    path = check_unused(path)
    path.mkdir(parents=True, exist_ok=True)
    return path


def mark_results(folder: Path) -> Path:
    """Make `folder`, and mark it as ours, until `write_summary` as one that is being written.

    Its pictures and videos are then never taken for footage.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RESULTS_MARK).touch()
    with contextlib.suppress(Timeout):  # this process has it already, or `locked` will refuse
        lock = FileLock(folder / _WRITING, thread_local=False)
        lock.acquire(timeout=0)
        _writing[folder.resolve()] = lock
    return folder


def write_summary(folder: Path, summary: dict[str, Any]) -> dict[str, Any]:
    """Write `summary.json`, the last file of every command, and return its contents."""
    summary = dict(version=FORMAT_VERSION, **summary)
    write_text(folder / "summary.json", json.dumps(summary, indent=1))
    if lock := _writing.pop(folder.resolve(), None):
        lock.release()
        (folder / _WRITING).unlink(missing_ok=True)
    return summary


def read_summary(folder: Path) -> dict[str, Any]:
    """The contents of `summary.json`."""
    summary = read_json(folder / "summary.json")
    check_version(summary["version"], FORMAT_VERSION, folder / "summary.json")
    return summary
