"""Each feature, through the interface that users call. Each runs in a process of its own."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from mmpose.registry import DATASETS

from mmpose_sfda import apis
from mmpose_sfda.adaptation import guard
from mmpose_sfda.apis import adapting
from mmpose_sfda.engine.run_config import resolve
from mmpose_sfda.io.source_config import read_config, read_source_config
from mmpose_sfda.papers.voxelpose_da.transpar import TransParOptimWrapper

from clocks import Spent, StepClock, Timing
from runs import ROOT
from samples import FRAMES, IMAGES, MODELS_2D

_BATCH, _STEPS = 3, 3
_NO_VALIDATION = dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"])
Result = tuple[str, Timing]  # the input in words, and the time


@dataclass
class Bench:
    """The inputs at one `scale`, and an empty folder to write into."""

    root: Path
    scale: int
    out: Path

    def __post_init__(self) -> None:
        self.inputs, self.networks = self.root / str(self.scale), Spent().watch_networks()

    def runner(self, config: str | Path, options: dict[str, Any]) -> Runner:
        """As `tools/train.py` builds it. No checkpoint is written."""
        settings = read_config(ROOT / "configs" / config)
        settings.merge_from_dict(
            {"work_dir": str(self.out), "default_hooks.checkpoint": None, **options}
        )
        return Runner.from_cfg(settings)

    def top_down(self, recipe: str, head: str, batch: int, **more: Any) -> Runner:
        """A recipe, on a stock model and the rendered images."""
        source = read_source_config(MODELS_2D[head])
        loader = read_config(ROOT / "configs/_base_/coco_folder.py").val_dataloader.to_dict()
        loader["dataset"] |= dict(
            data_root=str(self.inputs), metainfo=source.metainfo, pipeline=source.pipeline
        )
        source.estimator["backbone"].pop("init_cfg")  # it would be downloaded
        weights = "load_from" if recipe == "source" else "model.source_checkpoint"
        options = {
            "model.estimator": source.estimator,
            weights: str(self.root / f"{head}.pth"),
            "train_dataset": dict(loader["dataset"], indices=more.pop("crops", batch)),
            "train_dataloader.batch_size": batch,
            "train_cfg.max_iters": _STEPS + 1,
            **{key: loader if value == "loader" else value for key, value in more.items()},
        }
        return self.runner(f"_base_/recipes/{recipe}.py", options)

    def step(self, runner: Runner, counted: Callable[[], float] | None = None) -> Timing:
        """A typical one."""
        runner.register_hook(clock := StepClock(counted or (lambda: self.networks.seconds)))
        runner.train()
        return clock.median


def _fresh(arguments: list[str], bench: Bench) -> Result:
    command = [sys.executable, *arguments]
    return "", bench.networks.of(lambda: subprocess.run(command, check=True, cwd=ROOT))


def _config(bench: Bench) -> Result:
    path = ROOT / "configs/maps/synanimal_animalpose.py"
    return path.name, bench.networks.of(lambda: resolve(read_config(path)))


def _index(kind: str, bench: Bench) -> Result:
    options: dict[str, Any] = dict(data_root=str(bench.inputs / "data"))
    if kind == "Panoptic":
        options |= dict(sequences=["160906_band1"], stride=1)
    elif kind in ("Campus", "Shelf"):
        options |= dict(test_frames=[(2, 3)])
    elif kind == "CocoBox":
        source = read_source_config(MODELS_2D["heatmap"])
        options = dict(
            data_root=str(bench.inputs), ann_file="val.json", metainfo=source.metainfo, pipeline=[]
        )
    built = []
    timing = bench.networks.of(
        lambda: built.append(DATASETS.build(dict(options, type=f"{kind}Dataset")))
    )
    return f"{len(built[0])} samples", timing


def _step(recipe: str, head: str, bench: Bench) -> Result:
    batch = _BATCH * bench.scale
    more: dict[str, Any] = dict(
        source={},
        maps={"train_dataloader.sampler.rounds": 1},
        votes={
            "default_hooks.guard.checks": 0,
            "default_hooks.statistics.samples": 0,
            "model.losses.consensus.voting": dict(turns=1, views=0),
        },
    )
    return f"batch {batch}", bench.step(bench.top_down(recipe, head, batch, **more[recipe]))


def _round(bench: Bench) -> Result:
    crops = IMAGES * bench.scale
    loop: Any = bench.top_down("maps", "heatmap", 30, crops=crops).train_loop
    loop.model.load_source(loop.dataloader.dataset.metainfo)
    return f"{crops} crops", bench.networks.of(
        lambda: loop.workload.rounds.select(loop.workload.pool(), 0)
    )


def _validation(bench: Bench) -> Result:
    parts = dict(
        val_dataloader="loader",
        val_evaluator=dict(type="GroupPCK"),
        val_cfg=dict(type="ReportValLoop"),
    )
    runner = bench.top_down(
        "maps", "heatmap", 2, load_from=str(bench.root / "heatmap.pth"), **parts
    )
    runner.load_or_resume()
    return f"{IMAGES * bench.scale} crops", bench.networks.of(runner.val_loop.run)


def _voxelpose(bench: Bench) -> tuple[str, Runner]:
    """The demo's small model, and the paper's. Each has at least 10 times the other's work."""
    options = {**_NO_VALIDATION, "train_cfg.max_iters": _STEPS + 1}
    if bench.scale == 1:
        return "demo.py", bench.runner(
            "voxelpose_da/demo.py", options | {"train_cfg.max_iters": 20}
        )
    options |= {
        "data_root": str(bench.inputs / "data"),
        "model.pose2d_checkpoint": None,
        "train_dataloader.batch_size": 1,
        "train_dataloader.dataset.source.sequences": ["160906_band1"],
    }
    return "panoptic_campus.py, batch 1", bench.runner("voxelpose_da/panoptic_campus.py", options)


def _voxelpose_step(bench: Bench) -> Result:
    name, runner = _voxelpose(bench)
    return name, bench.step(runner)


def _transpar(bench: Bench) -> Result:
    name, runner = _voxelpose(bench)
    whole = Spent().watch(TransParOptimWrapper, "step")
    runner.optim_wrapper = wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    assert isinstance(wrapper, OptimWrapper)
    plain = Spent().watch(type(wrapper.optimizer), "step")
    step, own = bench.step(runner, lambda: whole.seconds - plain.seconds)
    return f"{name}: {(own or 0) / step:.1%} of the step", Timing(own or 0)


def _footage(function: Callable[..., Any], name: str, bench: Bench) -> Result:
    # The guard would stop a model with random weights at once.
    guard.is_blind, guard.objection = lambda *_: False, lambda *_: None  # type: ignore[assignment]
    steps = dict(iters=5 * bench.scale) if function is apis.adapt else {}
    given = MODELS_2D["small"], bench.root / "small.pth", bench.inputs / name, bench.out
    words = f"{IMAGES * bench.scale} frames" + (f", {steps['iters']} steps" if steps else "")
    return words, bench.networks.of(lambda: function(*given, boxes="whole", **steps))


def _report(bench: Bench) -> Result:
    timings, stock = [], adapting.compare

    def compare(*arguments: Any) -> Any:
        found = []
        timings.append(bench.networks.of(lambda: found.append(stock(*arguments))))
        return found[0]

    adapting.compare, page = compare, Spent().watch(adapting, "report")  # type: ignore[assignment]
    _footage(apis.adapt, "images", bench)
    return f"{IMAGES * bench.scale} frames", Timing(
        timings[0].total + page.seconds, timings[0].networks
    )


def _rig(function: Callable[..., Any], model: bool, bench: Bench) -> Result:
    given, options = (bench.inputs / "rig.toml", bench.inputs / "openpose"), dict[str, Any](fps=25)
    words = f"{FRAMES * bench.scale} frames"
    if function is apis.rig_train:
        options["iters"] = 30 * bench.scale
        words += f", {options['iters']} steps"
    if model:
        options["model"] = bench.out / "model"
        apis.rig_train(*given, options["model"], iters=1)
    return words, bench.networks.of(lambda: function(*given, bench.out / "result", **options))


def _rig_step(bench: Bench) -> Result:
    apis.rig_train(bench.inputs / "rig.toml", bench.inputs / "openpose", bench.out / "a", iters=1)
    batch = 4 * bench.scale
    options = {"train_cfg.max_iters": 20, "train_dataloader.batch_size": batch}
    return f"batch {batch}", bench.step(bench.runner(bench.out / "a/run_config.py", options))


_CLI = ["-c", "from mmpose_sfda_cli.main import main; main()"]
_INDEXED = (
    "SynAnimal14 NativeAnimalPose TigDog SURREAL LSP NativeRHD H3D Panoptic Campus Shelf CocoBox"
)
ONE_SIZE: dict[str, Callable[[Bench], Result]] = {
    "`--help`": partial(_fresh, [*_CLI, "--help"]),
    "import, torch alone": partial(_fresh, ["-c", "import torch"]),
    "import": partial(_fresh, ["-c", "import mmpose_sfda.apis"]),
    "start-up of `tools/train.py`": partial(_fresh, ["tools/train.py", "--help"]),
    "config loading": _config,
}
WORKLOADS: dict[str, Callable[[Bench], Result]] = {
    **ONE_SIZE,
    **{f"indexing {kind}": partial(_index, kind) for kind in _INDEXED.split()},
    "source step": partial(_step, "source", "heatmap"),
    **{f"MAPS step, {head}": partial(_step, "maps", head) for head in list(MODELS_2D)[:3]},
    "step of `votes`": partial(_step, "votes", "heatmap"),
    "selection round": _round,
    "validation": _validation,
    "VoxelPose-DA step": _voxelpose_step,
    "TransPar's update": _transpar,
    "`predict`, folder": partial(_footage, apis.predict, "images"),
    "`adapt`, folder": partial(_footage, apis.adapt, "images"),
    "`adapt`, video": partial(_footage, apis.adapt, "clip.mp4"),
    "the report": _report,
    "`rig check`": partial(_rig, apis.rig_check, False),
    "`rig train`'s step": _rig_step,
    "`rig train`": partial(_rig, apis.rig_train, False),
    "`rig predict`": partial(_rig, apis.rig_predict, False),
    "`rig predict --model`": partial(_rig, apis.rig_predict, True),
}
