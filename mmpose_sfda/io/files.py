"""Atomic writes, and reads that fail with a clear message."""

import contextlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmpose_sfda.errors import InputError

MAX_JSON_BYTES = 2**31


@contextlib.contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` once the block has written all of it."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Delete what a killed process left half written."""
    for leftover in folder.glob(".*.partial*"):
        leftover.unlink()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from running in `folder` at the same time."""
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"Another process is running in {folder}. Wait for it, or stop it."
        ) from error
    with lock:
        remove_leftovers(folder)
        yield


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def write_json(path: str | Path, value: Any) -> None:
    """Write JSON atomically."""
    write_text(path, json.dumps(value))


def absent_files(files: Iterable[str | Path]) -> list[str]:
    """Those that do not exist, or that a broken download or unpacking left empty."""
    names = set(map(str, files))
    return sorted(name for name in names if not (os.path.isfile(name) and os.path.getsize(name)))


def too_deep(path: Path) -> InputError:
    """The error for a file that is nested past Python's recursion limit."""
    return InputError(f"{path} is nested too deeply to be data. Check the path.")


def not_utf8(path: Path) -> InputError:
    """The error for text in an encoding that is not read."""
    return InputError(f"{path} is not text in UTF-8. Save or export it again, as UTF-8.")


def check_readable(path: Path) -> int:
    """Stop, with the cause, unless `path` is a file with something to read. Returns its size."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise InputError(f"{path} is {kind}. Name a file.")
        path.open("rb").close()
    except OSError as error:
        raise cannot_open(path, error) from error
    if not status.st_size:
        raise InputError(f"{path} is empty. Export or copy it again.")
    return status.st_size


def cannot_open(path: str | Path, error: OSError) -> InputError:
    """The error for a file that the system did not let us read, whatever it holds."""
    if isinstance(error, PermissionError):
        return InputError(f"There is no permission to read {path}. Ask its owner for it.")
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        return InputError(f"Cannot read {path}: {error.strerror}. Check the path and its disk.")
    if os.path.islink(path):
        return InputError(
            f"{path} is a link to {os.readlink(path)}, which does not exist. Mend the link."
        )
    return InputError(f"{path} does not exist. Check the path.")


def read_json(path: str | Path) -> Any:
    """The value in a JSON file."""
    path = Path(path)
    if check_readable(path) > MAX_JSON_BYTES:
        raise InputError(f"{path} is over {MAX_JSON_BYTES >> 30} GiB. Use a part of it.")
    try:
        return json.loads(path.read_bytes())
    except UnicodeError as error:
        raise not_utf8(path) from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}. Export it again.") from error
    except RecursionError as error:
        raise too_deep(path) from error


def as_text(cell: str) -> str:
    """A user's words as one cell of a table, which a spreadsheet will not take for a formula."""
    cell = " ".join(cell.split())
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell
