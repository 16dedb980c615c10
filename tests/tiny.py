"""The demo's configs at a size that trains in a second."""

import os
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import torch
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from tests.forks import forking_python

ROOT = Path(__file__).parents[1]
SMALL = {
    "model.estimator.backbone.stem_channels": 16,
    "model.estimator.backbone.base_channels": 16,
    "model.estimator.head.in_channels": 64,
    "model.estimator.head.deconv_out_channels": (16, 16),
    "train_dataloader.batch_size": 4,
    "log_level": "ERROR",
}
LIGHT_HRNET = (
    {  # W16, with one module in each stage and one block in each branch
        f"backbone.extra.stage{n}": dict(
            num_modules=1, num_blocks=(1,) * n, num_channels=(16, 32, 64, 128)[:n]
        )
        for n in (2, 3, 4)
    }
    | {"head.in_channels": 16}
)


def runner_for(config, work_dir, options):
    settings = Config.fromfile(str(ROOT / "configs" / config), format_python_code=False)
    names = dict.fromkeys(("experiment_name", "visualizer.name"), uuid.uuid4().hex)
    settings.merge_from_dict({"work_dir": str(work_dir), **names, **options})
    return Runner.from_cfg(settings)


@dataclass
class Tiny:
    root: Path

    @property
    def checkpoint(self):
        return self.root / "run/iter_30.pth"

    @property
    def options(self):
        return {
            **SMALL,
            "data_root": str(self.root / "target"),
            "model.source_checkpoint": str(self.checkpoint),
            "train_cfg.max_iters": 6,
        }

    def source_runner(self, work_dir, options=()):
        base = {**SMALL, "data_root": str(self.root / "source"), "train_cfg.max_iters": 30}
        return runner_for("demo/source.py", work_dir, {**base, **dict(options)})

    def runner(self, work_dir, options=(), recipe="maps"):
        rounds = {"model.losses.consensus.rounds": 1} if recipe == "default" else {}
        return runner_for(f"demo/{recipe}.py", work_dir, self.options | rounds | dict(options))


class Watch(Hook):
    """Calls `function(runner, batch)` before each training step."""

    priority = "LOW"

    def __init__(self, function):
        self.function = function

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.function(runner, data_batch)


def progress_of(runner):
    return next(hook.progress for hook in runner.hooks if hasattr(hook, "progress"))


def same_weights(first, second):
    first, second = (m if isinstance(m, dict) else m.state_dict() for m in (first, second))
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def cfg_options(options):
    return ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]


class Call:
    """Is pickled as a call of `function`, whose result gets any `state`."""

    def __init__(self, function, *arguments, state=None):
        self.call = function, arguments, state

    def __reduce__(self):
        return self.call


def python(*arguments, cwd=ROOT, check=True, fresh=False):
    """Runs another Python, and returns all that it printed.

    Unless it must be `fresh`, it has torch and MMPose imported already, where a fork can keep them.
    """
    forks = sys.platform == "linux" and os.environ.get("OMP_NUM_THREADS") == "1"
    forks &= not (fresh or torch.cuda.is_available())
    done = subprocess.run(
        [forking_python(ROOT) if forks else sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert (done.returncode == 0) == check, done.stdout[-3000:]
    return done.stdout


def two_ranks(code, folder, *arguments):
    """Runs `code` under torchrun, on this machine alone."""
    (folder / "ranks.py").write_text(code)
    launch = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launch += ["--local-addr=127.0.0.1", folder / "ranks.py"]
    return python("-m", "torch.distributed.run", *launch, *arguments, cwd=folder)
