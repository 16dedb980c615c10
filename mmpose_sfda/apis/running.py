"""What the commands share: the shipped configs, an output folder, and a quiet Runner."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.source_config import read_config


def shipped_config(name: str) -> Path:
    """The path of a file under `configs/`, in an installed package or a checkout."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "configs"
    return (installed if installed.is_dir() else package.parent / "configs") / name


def unused_folder(name: str) -> Path:
    """`work_dirs/<name>`, numbered if that exists."""
    folders = (Path("work_dirs", f"{name}_{n}" if n > 1 else name) for n in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


def new_folder(path: str | Path) -> Path:
    """Make the output folder `path`, which must hold nothing yet."""
    path = Path(path).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {path}: {error.strerror}. Choose another --out.") from error
    if any(path.iterdir()):
        raise InputError(f"{path} is not empty. Choose another --out, or remove it.")
    return path


class _ProgressHook(Hook):
    def __init__(self, title: str) -> None:
        self.title = title

    def before_train(self, runner: Runner) -> None:
        self.bar = tqdm(
            desc=self.title, total=runner.max_iters, initial=runner.iter, unit="step", disable=None
        )

    def after_train_iter(self, runner: Runner, **_: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Runner) -> None:
        self.bar.close()


@contextlib.contextmanager
def quiet_runner(
    config: Path, folder: Path, options: dict[str, Any], title: str
) -> Iterator[Runner]:
    """A Runner that shows a progress bar, and sends its chatter to `folder/console.log`."""
    settings = read_config(config)
    settings.merge_from_dict({**options, "work_dir": str(folder)})
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "console.log").open("a") as log, contextlib.redirect_stdout(log):
        runner = Runner.from_cfg(settings)
        runner.register_hook(_ProgressHook(title))
        try:
            yield runner
        finally:  # the logger outlives the file
            for handler in list(runner.logger.handlers):
                if isinstance(handler, logging.StreamHandler) and handler.stream is log:
                    runner.logger.removeHandler(handler)
