"""Adapts one source model to real images: recipes x targets x seeds, in one table of PCK."""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mmpose_sfda.io.files import read_json
from mmpose_sfda.visualization.tables import markdown_table

from runs import ROOT, Run, add_run_arguments, mean_and_spread, parse_options
from shifts import target_folder

SHIFTED = ["buffy", "lspet", "low_light", "blurred", "inverted", "jittered"]
_POLICY = "default_hooks.mean_teacher.batch_norm"
_VOTING = "model.losses.consensus.voting"
# Each row's config under configs/benchmark/, and its options.
BASELINES: dict[str, tuple[str, dict[str, Any]]] = {
    "statistics": ("statistics", {"train_cfg.minutes": None}),
    "pseudo_labels": ("pseudo_labels", {}),
    "mean_teacher_train": ("mean_teacher", {_POLICY: "train"}),
    "mean_teacher_frozen": ("mean_teacher", {_POLICY: "frozen"}),
    "maps_train": ("maps", {_POLICY: "train"}),
    "maps_frozen": ("maps", {_POLICY: "frozen"}),
}
RECIPES = {
    "source": ("maps", {}),
    **BASELINES,
    "easy_hard": ("easy_hard", {}),
    "votes": ("votes", {}),
    "rate_x100": ("votes", {"optim_wrapper.optimizer.lr": 3e-2}),
    # The recipe `votes`, less one ingredient each.
    "no_voting": ("votes", {f"{_VOTING}.turns": 1, f"{_VOTING}.views": 0}),
    "no_turns": ("votes", {f"{_VOTING}.turns": 1}),
    "no_turning": ("votes", {"model.losses.consensus.turning": False}),
    "no_antialias": ("votes", {f"{_VOTING}.antialias": False}),
    "no_floor": ("votes", {"model.losses.consensus.floor": 0}),
    "no_statistics": ("votes", {"default_hooks.statistics.samples": 0}),
    "no_cubic": ("votes", {"model.student_view.cubic": False}),
    "no_plain": ("votes", {"model.student_view.plain": 0}),
    "no_cutouts": ("votes", {"model.student_view.cutouts": 0}),
}


def run_of(args: argparse.Namespace, recipe: str, target: str, seed: int) -> Run:
    """The run behind one figure."""
    config, own = RECIPES[recipe]
    data, out = args.data.resolve(), args.out.resolve()
    options = {
        "data_root": target_folder(target, data, out / "data"),
        "model.estimator": data / "source_model/config.py",
        "model.source_checkpoint": data / "source_model/model.pth",
    }
    if recipe != "source":
        options |= {"train_cfg.minutes": args.minutes, "randomness.seed": seed}
        options |= own | parse_options(args.cfg_options)
    name = recipe if recipe == "source" else f"{recipe}_{args.minutes:g}x{args.threads}_{seed}"
    path = ROOT / f"configs/benchmark/{config}.py"
    return Run(path, out / target / name, options, args.threads, ["--no-validate"])


def measure(run: Run) -> tuple[float, bool]:
    """The PCK, and whether the guard gave the source model back."""
    trains = "randomness.seed" in run.options
    pck = run.test(run.train() if trains else run.options["model.source_checkpoint"])["PCK"]
    record = run.folder / "guard.json"
    return pck, record.exists() and read_json(record)["chosen"] is None


def table(results: dict[tuple[str, str], list[tuple[float, bool]]], targets: list[str]) -> str:
    """A row for each recipe. A * marks each run that the guard turned down."""
    shifted = [target for target in targets if target in SHIFTED]
    rows = []
    for recipe in dict.fromkeys(recipe for recipe, _ in results):
        row, gains, worst = [recipe], {}, []
        for target in targets:
            pcks, refused = zip(*results[recipe, target])
            source = results["source", target][0][0]
            row.append(mean_and_spread(pcks) + "*" * sum(refused))
            gains[target] = statistics.fmean(pcks) - source
            worst.append(min(pcks) - source)
        gain = f"{statistics.fmean(gains[each] for each in shifted):+.1f}" if shifted else ""
        rows.append([*row, gain, f"{min(worst):+.1f}"])
    return markdown_table(["PCK@0.05", *targets, "Mean gain, shifted", "Worst run"], rows)


def parser() -> argparse.ArgumentParser:
    """The options that say which runs are meant."""
    made = argparse.ArgumentParser(description=__doc__)
    made.add_argument("data", type=Path, help="holds source_model/ and a folder per target")
    add_run_arguments(made)
    made.set_defaults(out=Path("work_dirs/real_images"))
    made.add_argument("--targets", nargs="+", default=[*SHIFTED, "lsp"])
    made.add_argument("--recipes", nargs="+", choices=RECIPES, default=[*BASELINES, "votes"])
    made.add_argument("--minutes", type=float, default=10, help="for each run")
    made.add_argument("--threads", type=int, default=2, help="for each run")
    made.add_argument("--jobs", type=int, default=1, help="runs at a time")
    return made


def planned(args: argparse.Namespace) -> dict[tuple[str, str], list[Run]]:
    """The runs of each cell. Only `votes` takes more than the first seed."""
    return {
        (recipe, target): [
            run_of(args, recipe, target, seed)
            for seed in (args.seeds if recipe == "votes" else args.seeds[:1])
        ]
        for recipe in dict.fromkeys(["source", *args.recipes])
        for target in args.targets
    }


def main() -> None:
    args = parser().parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = {cell: pool.map(measure, runs) for cell, runs in planned(args).items()}
        results = {cell: list(found) for cell, found in jobs.items()}
    print(table(results, args.targets))


if __name__ == "__main__":
    main()
