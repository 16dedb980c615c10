"""Runs of `tools/train.py` and `tools/test.py` that are done once and then looked up."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmpose_sfda.io.files import read_json, write_json

ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Run:
    """One config, trained in `folder` and then tested."""

    config: Path
    folder: Path
    options: dict[str, Any] = field(default_factory=dict)
    threads: int | None = None

    def result(self, checkpoint: Path | None = None) -> dict[str, Any]:
        """The test metrics, with `steps` and `seconds`. With `checkpoint`, nothing is trained."""
        record = self.folder / "result.json"
        self._claim_folder()
        if not record.exists():
            start = time.perf_counter()
            if checkpoint is None:
                self._script("train", "--resume", "--no-validate")
            seconds = time.perf_counter() - start
            metrics = self.folder / "metrics.json"
            self._script("test", str(checkpoint or self.checkpoint), "--out", str(metrics))
            steps = 0 if checkpoint else int(self.checkpoint.stem.rpartition("_")[2])
            write_json(record, dict(read_json(metrics), steps=steps, seconds=seconds))
        return read_json(record)

    @property
    def checkpoint(self) -> Path:
        """The last one that training wrote."""
        return self.folder / Path((self.folder / "last_checkpoint").read_text()).name

    def _claim_folder(self) -> None:
        path = self.folder / "options.json"
        wanted = json.loads(json.dumps([self.config.name, self.options], default=str))
        if path.exists() and read_json(path) != wanted:
            sys.exit(f"error: {self.folder} holds a run with other options. Choose another --out.")
        write_json(path, wanted)

    def _script(self, name: str, *arguments: str) -> None:
        command = [sys.executable, str(ROOT / "tools" / f"{name}.py"), str(self.config), *arguments]
        command += ["--work-dir", str(self.folder)]
        if self.options:
            command += ["--cfg-options", *(f"{key}={value}" for key, value in self.options.items())]
        threads = {"OMP_NUM_THREADS": str(self.threads)} if self.threads else {}
        log = self.folder / f"{name}.log"
        print(f"{name}: {log}", file=sys.stderr, flush=True)
        with log.open("a") as file:
            done = subprocess.run(command, stdout=file, stderr=file, env=os.environ | threads)
        if done.returncode:
            text = log.read_text()
            sys.exit(text[text.rfind("\nerror: ") + 1 :][-3000:])


def parse_options(pairs: Sequence[str]) -> dict[str, str]:
    """`KEY=VALUE` arguments, to be handed on as they are."""
    return dict(pair.partition("=")[::2] for pair in pairs)


def mean_and_spread(values: Sequence[float]) -> str:
    """The mean, and the standard deviation if there are several values."""
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"
