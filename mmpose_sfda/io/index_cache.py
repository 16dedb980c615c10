"""Keeps what was read from thousands of small files, until one of them changes."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from mmengine.logging import print_log

from mmpose_sfda.io.files import atomic

FORMAT_VERSION = 1


def digest(value: object) -> str:
    """A short fingerprint of plain data."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def stamp(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Each file's path, size and time of change. A missing one has zeros."""
    states = ((file, file.stat() if file.exists() else None) for file in files)
    return [(os.path.abspath(f), *((s.st_size, s.st_mtime_ns) if s else (0, 0))) for f, s in states]


def cache_folder() -> Path:
    """Where the package keeps what it can make again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mmpose-sfda")


def cached_index(
    folder: Path,
    settings: object,
    files: Sequence[Path],
    build: Callable[[], dict[str, np.ndarray]],
    log: bool = True,
) -> dict[str, np.ndarray]:
    """The arrays that `build` makes of `files` in `folder`, under `settings`.

    They are kept in `$XDG_CACHE_HOME/mmpose-sfda`, since data folders are often read-only.
    """
    home = cache_folder()
    path = home / f"{digest((str(folder.resolve()), settings))}.npz"
    state = digest([FORMAT_VERSION, stamp(files)])
    unreadable = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
    with contextlib.suppress(*unreadable), np.load(path) as stored:
        if stored["stamp"] == state:
            return {name: stored[name] for name in stored.files if name != "stamp"}
    if log:
        print_log(f"Indexing {len(files)} files in {folder}; the next run skips this", "current")
    index = build()
    with contextlib.suppress(OSError), atomic(path) as scratch:
        np.savez(scratch, stamp=state, **index)  # type: ignore[arg-type]
    return index
