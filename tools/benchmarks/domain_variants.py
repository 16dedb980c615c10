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
    # Another: one discriminator, as strong as the ensemble's five at a dropout of a half.
    "a_strong": {"model.domain_loss.weight": 0.25, **_ONE, **_PLAIN},
    # The full method, with discriminators that learn ten times as fast as the backbone.
    "d_quick": {"optim_wrapper.paramwise_cfg.custom_keys.domain_loss.lr_mult": 10},
}
DEMO = ROOT / "configs/voxelpose_da/demo.py"
_SOURCE_RIG = dict(views=3, radius=5000, height=2000, field_of_view=45, turn=20)
# What the target takes over from the source, so that only the rest differs.
SHIFTS: dict[str, dict[str, Any]] = {
    "both": {},
    "look": {f"rig.{key}": value for key, value in _SOURCE_RIG.items()},
    "rig": {"look": "studio"},
}
SHIFTS["none"] = SHIFTS["look"] | SHIFTS["rig"]


def shifted(shift: str, dataset: str = "test_dataloader.dataset") -> dict[str, Any]:
    """The options that give one of the demo's data sets this shift from the source."""
    return {f"{dataset}.{key}": value for key, value in SHIFTS[shift].items()}


def source_run(out: Path, steps: int) -> Run:
    """The training of the demo's source model."""
    options = {**VARIANTS["baseline"], "randomness.seed": 100, "train_cfg.max_iters": steps}
    return Run(DEMO, out / "source", options, flags=["--no-validate"])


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
    options = {"train_cfg.max_iters": args.steps, "train_cfg.val_begin": 10**6}
    options |= shifted(args.shift) | shifted(args.shift, "train_dataloader.dataset.target")
    source = source_run(args.out, args.source_steps)
    return Task(DEMO, options, shifted("none"), ["PCP3D", "MPJPE"], source.train)


def ranking(scores: dict[str, list[float]]) -> str:
    """A sentence on the paper's claim that each part adds to the others, seed by seed."""
    claims = []
    for better, worse in ("a", "baseline"), ("b", "a"), ("c", "a"), ("d", "b"), ("d", "c"):
        if better in scores and worse in scores:
            gains = [x - y for x, y in zip(scores[better], scores[worse])]
            wins = sum(gain > 0 for gain in gains)
            claims.append(
                f"{better} - {worse} = {mean_and_spread(gains)} ({wins} of {len(gains)} above 0)"
            )
    return f"Seed by seed, on the target: {'; '.join(claims)}."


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
    parser.add_argument("--shift", choices=SHIFTS, default="both", help="of the rendered target")
    parser.add_argument("--steps", type=int, default=600, help="of each rendered variant")
    parser.add_argument("--source-steps", type=int, default=2000, help="of its source model")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, each on one core")
    add_run_arguments(parser)
    args = parser.parse_args()
    args.out = args.out or Path("work_dirs/variants", "real" if args.data else "rendered")
    task = real(args) if args.data else rendered(args)
    start = task.source_model().resolve()
    options = task.options | parse_options(args.cfg_options)

    def measure(variant: str | None, seed: int) -> list[float]:
        own = {**VARIANTS.get(variant or "", {}), "load_from": start, "randomness.seed": seed}
        folder = args.out / args.shift / (f"{variant}/seed{seed}" if variant else "start")
        if variant == "baseline":  # it has no target to shift
            own = {k: v for k, v in options.items() if ".target." not in k} | own
        else:
            own = options | own if variant else options
        run = Run(task.config, folder, own, threads=1)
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
    print(ranking({v: [results[v, s][0] for s in args.seeds] for v in args.variants}))


if __name__ == "__main__":
    main()
