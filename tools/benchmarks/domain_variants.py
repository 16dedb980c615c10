"""Compares Domain Adaptive VoxelPose's variants with its baseline, on the target and the source.

Every row starts from one source model and takes the same number of further steps.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmpose_sfda.visualization.tables import markdown_table

from runs import ROOT, Run, add_run_arguments, mean_and_spread, parse_options

_ONE = {"model.domain_loss.num_discriminators": 1}
_PLAIN = {"optim_wrapper.transferable_ratio": 1.0}
VARIANTS: dict[str, dict[str, Any]] = {
    "baseline": {"model.domain_loss": None, "train_dataloader.dataset.target": None, **_PLAIN},
    "a": {**_ONE, **_PLAIN},
    "b": _PLAIN,
    "c": _ONE,
    "d": {},
    # The control: target images pass through BatchNorm, and nothing pulls on the features.
    "statistics": {"model.domain_loss.weight": 0, **_ONE, **_PLAIN},
}


@dataclass
class Task:
    """What is trained, and the options that turn its test from the target to the source."""

    config: Path
    options: dict[str, Any]
    on_source: dict[str, Any]
    metrics: list[str]
    source_model: Callable[[], Path]


def rendered(args: argparse.Namespace) -> Task:
    """The demo's scenes. The source model is trained first."""
    config = ROOT / "configs/voxelpose_da/demo.py"
    rig = dict(views=3, radius=5000, height=2000, field_of_view=45, turn=20)
    on_source = {f"test_dataloader.dataset.rig.{key}": value for key, value in rig.items()}
    on_source["test_dataloader.dataset.look"] = "studio"  # type: ignore[assignment]
    source = Run(config, args.out / "source", {**VARIANTS["baseline"], "randomness.seed": 100})
    return Task(
        config,
        {"train_cfg.max_iters": 600, "train_cfg.val_begin": 10**6},
        on_source,
        ["PCP3D", "MPJPE"],
        source.train,
    )


def real(args: argparse.Namespace) -> Task:
    """LSP to Buffy, in the top-down example."""
    data = args.data.resolve()
    options: dict[str, Any] = {"data_root": data}
    for dataset in (
        "train_dataloader.dataset.source",
        "train_dataloader.dataset.target",
        "test_dataloader.dataset",
    ):
        options[f"{dataset}.metainfo.from_file"] = data / "source_model/lsp14.py"
    on_source = {
        "test_dataloader.dataset.ann_file": "lsp/val.json",
        "test_dataloader.dataset.data_prefix.img": "lsp/images/",
    }
    config = ROOT / "configs/benchmark/adversarial.py"
    return Task(config, options, on_source, ["PCK"], lambda: data / "source_model/model.pth")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the real images; without it, rendered scenes")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, each on one core")
    add_run_arguments(parser)
    args = parser.parse_args()
    args.out = args.out or Path("work_dirs/variants", "real" if args.data else "rendered")
    task = real(args) if args.data else rendered(args)
    start = task.source_model().resolve()
    options = task.options | parse_options(args.cfg_options)

    def measure(variant: str | None, seed: int) -> list[float]:
        own = {**VARIANTS.get(variant or "", {}), "load_from": start, "randomness.seed": seed}
        folder = args.out / (f"{variant}/seed{seed}" if variant else "start")
        run = Run(task.config, folder, options | own if variant else options, threads=1)
        checkpoint = run.train() if variant else start
        back = replace(run, folder=folder / "on_source", options=run.options | task.on_source)
        return [each.test(checkpoint)[name] for each in (run, back) for name in task.metrics]

    rows: dict[str | None, list[int]] = {None: [0], **dict.fromkeys(args.variants, args.seeds)}
    cells = [(variant, seed) for variant, seeds in rows.items() for seed in seeds]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = dict(zip(cells, pool.map(lambda cell: measure(*cell), cells)))
    header = [f"{name}, {domain}" for domain in ("target", "source") for name in task.metrics]
    table = [
        [
            variant or "source model",
            *map(mean_and_spread, zip(*(results[variant, s] for s in seeds))),
        ]
        for variant, seeds in rows.items()
    ]
    print(markdown_table(["Variant", *header], table))


if __name__ == "__main__":
    main()
