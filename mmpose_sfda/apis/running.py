"""What the commands share: the shipped configs, an output folder, and a quiet Runner."""

import contextlib
import itertools
import json
import logging
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import write_text
from mmpose_sfda.io.footage import RESULTS_MARK
from mmpose_sfda.io.source_config import read_config

SUMMARY_VERSION = 1


def shipped_config(name: str) -> Path:
    """The path of a file under `configs/`, in an installed package or a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "configs"
    return (installed if installed.is_dir() else package.parent / "configs") / name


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
    summary = dict(version=SUMMARY_VERSION, **summary)
    write_text(folder / "summary.json", json.dumps(summary, indent=1))
    return summary


class _ProgressHook(Hook):
    def __init__(self, title: str) -> None:
        self.title = title
        self.bar: Any = None

    def before_train_iter(self, runner: Runner, **_: Any) -> None:
        if self.bar is None:  # not earlier: labelling would spoil its guess of the time left
            steps = dict(total=runner.max_iters, initial=runner.iter, unit="step")
            self.bar = tqdm(desc=self.title, smoothing=0.02, disable=None, **steps)

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        self.bar.update()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@contextlib.contextmanager
def quiet_runner(
    config: Path, folder: Path, options: dict[str, Any], title: str
) -> Iterator[Runner]:
    """A Runner that shows a progress bar, and sends its chatter to `folder/console.log`."""
    settings = read_config(config)
    # mmengine keeps one logger, message hub and visualizer for each name, with its folder.
    names = dict.fromkeys(("experiment_name", "visualizer.name"), uuid.uuid4().hex)
    settings.merge_from_dict({**options, **names, "work_dir": str(folder)})
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder / "console.log").open("a", encoding="utf-8") as log,
        contextlib.redirect_stdout(log),
    ):
        runner, progress = Runner.from_cfg(settings), _ProgressHook(title)
        runner.register_hook(progress)
        try:
            yield runner
        finally:  # the logger outlives the file
            progress.close()
            for handler in list(runner.logger.handlers):
                if isinstance(handler, logging.StreamHandler) and handler.stream is log:
                    runner.logger.removeHandler(handler)
