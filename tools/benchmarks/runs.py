"""Runs of `tools/train.py` and `tools/test.py` that are done once and then looked up."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmpose_sfda.io.files import atomic, read_json, write_json
from mmpose_sfda.io.source_config import read_config
from mmpose_sfda.io.weights import last_checkpoint

ROOT = Path(__file__).resolve().parents[2]
_READING = threading.Lock()


@dataclass
class Run:
    """One config with its `--cfg-options`, in its own folder."""

    config: Path
    folder: Path
    options: dict[str, Any] = field(default_factory=dict)
    threads: int | None = None
    flags: Sequence[str] = ()  # for tools/train.py

    def train(self) -> Path:
        """The last checkpoint. A run that was cut short goes on from where it stopped."""
        self._claim_folder()
        if not (self.folder / "finished").exists():
            resume = ["--resume"] if last_checkpoint(self.folder) else []
            self._script("train", *self.flags, *resume)
            (self.folder / "finished").touch()
        return last_checkpoint(self.folder) or sys.exit(f"error: {self.folder} has no checkpoint.")

    def test(self, checkpoint: Path) -> dict[str, float]:
        """The metrics of `checkpoint`."""
        self._claim_folder()
        record = self.folder / "metrics.json"
        if not record.exists():
            with atomic(record) as scratch:
                self._script("test", str(checkpoint), "--out", str(scratch))
        return read_json(record)

    def _claim_folder(self) -> None:
        path = self.folder / "options.json"
        with _READING:  # mmengine reads a config through shared state
            settings = read_config(self.config).to_dict()
        wanted = json.loads(json.dumps([settings, self.options], default=str))
        has_results = last_checkpoint(self.folder) or (self.folder / "metrics.json").exists()
        if has_results and not (path.exists() and read_json(path) == wanted):
            sys.exit(f"error: {self.folder} holds a run with other settings. Choose another --out.")
        write_json(path, wanted)

    def _script(self, name: str, *arguments: str) -> None:
        options = dict(self.options)
        if name == "test" or "--resume" in arguments:
            options.pop("load_from", None)  # it would take the checkpoint's place
        command = [sys.executable, str(ROOT / "tools" / f"{name}.py"), str(self.config), *arguments]
        command += ["--work-dir", str(self.folder)]
        if options:
            command += ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]
        threads = {"OMP_NUM_THREADS": str(self.threads)} if self.threads else {}
        log = self.folder / f"{name}.log"
        print(f"{name}: {log}", file=sys.stderr, flush=True)
        with log.open("a") as file:
            done = subprocess.run(command, stdout=file, stderr=file, env=os.environ | threads)
        if done.returncode:
            text = log.read_text()
            sys.exit(text[text.rfind("\nerror: ") + 1 :][-3000:])


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of every tool that makes runs."""
    parser.add_argument("--out", type=Path, help="where the runs go (default: under work_dirs/)")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")


def parse_options(pairs: Sequence[str]) -> dict[str, str]:
    """`KEY=VALUE` arguments, to be handed on as they are."""
    return {key: value for key, _, value in (pair.partition("=") for pair in pairs)}


def mean_and_spread(values: Sequence[float]) -> str:
    """The mean, and the standard deviation if there are several values."""
    mean = statistics.fmean(values)
    squares = sum((value - mean) ** 2 for value in values)
    return f"{mean:.1f}" + (f" ± {(squares / (len(values) - 1)) ** 0.5:.1f}" if values[1:] else "")
