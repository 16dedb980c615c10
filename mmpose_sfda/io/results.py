"""A command's folder of results."""

import itertools
import json
import os
from pathlib import Path
from typing import Any

from mmpose_sfda.errors import InputError, check_version
from mmpose_sfda.io.files import read_json, write_text
from mmpose_sfda.io.footage import RESULTS_MARK

FORMAT_VERSION = 1


def unused_folder(name: str) -> Path:
    """`work_dirs/<name>`, numbered if that exists."""
    folders = (Path("work_dirs", f"{name}_{n}" if n > 1 else name) for n in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


def check_unused(path: str | Path) -> Path:
    """Stop unless `path` is an empty folder, or one that can be made."""
    path = Path(path).expanduser()
    nearest = next(each for each in (path.absolute(), *path.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(
            f"Cannot make {path}: {nearest} is no writable folder. Choose another --out."
        )
    if path.exists() and any(path.iterdir()):
        raise InputError(f"{path} is not empty. Choose another --out, or remove it.")
    return path


def new_folder(path: str | Path) -> Path:
    """Make the output folder `path`, which must hold nothing yet."""
    path = check_unused(path)
    path.mkdir(parents=True, exist_ok=True)
    return path


def mark_results(folder: Path) -> Path:
    """Make `folder`, and mark it so that its pictures and videos are never taken for footage."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / RESULTS_MARK).touch()
    return folder


def write_summary(folder: Path, summary: dict[str, Any]) -> dict[str, Any]:
    """Write `summary.json`, the last file of every command, and return its contents."""
    summary = dict(version=FORMAT_VERSION, **summary)
    write_text(folder / "summary.json", json.dumps(summary, indent=1))
    return summary


def read_summary(folder: Path) -> dict[str, Any]:
    """The contents of `summary.json`."""
    summary = read_json(folder / "summary.json")
    check_version(summary["version"], FORMAT_VERSION, folder / "summary.json")
    return summary
