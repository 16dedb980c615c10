"""Adapts one source model to real images with each recipe, and prints a table of PCK."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mmpose_sfda.evaluation.tables import markdown_table

from runs import ROOT, Run, parse_options

# The row's name, its config, and its BatchNorm policy.
RECIPES = {
    "easy_hard": ("easy_hard", "frozen"),
    "mean_teacher_train": ("mean_teacher", "train"),
    "mean_teacher_frozen": ("mean_teacher", "frozen"),
    "maps_train": ("maps", "train"),
    "maps_frozen": ("maps", "frozen"),
}


def measure(args: argparse.Namespace, recipe: str | None, target: str) -> dict[str, Any]:
    """The result of one cell. No recipe means the source model as it is."""
    config, batch_norm = RECIPES[recipe or "easy_hard"]
    data = args.data.resolve()
    source = data / "source_model/model.pth"
    options = {
        "data_root": data / target,
        "model.estimator": data / "source_model/config.py",
        "model.source_checkpoint": source,
        "default_hooks.mean_teacher.batch_norm": batch_norm,
        "train_cfg.minutes": args.minutes,
        "randomness.seed": args.seed,
        **parse_options(args.cfg_options),
    }
    folder = args.out / target / (recipe or "source")
    run = Run(ROOT / f"configs/benchmark/{config}.py", folder, options, threads=1)
    checkpoint = run.train() if recipe else source
    return dict(run.test(checkpoint), steps=checkpoint.stem.removeprefix("iter_"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds source_model/ and a folder per target")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/real_images"))
    parser.add_argument("--targets", nargs="+", default=["buffy", "lspet", "lsp"])
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--minutes", type=float, default=5, help="for each run, on one core")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    cells = [(recipe, target) for recipe in [None, *args.recipes] for target in args.targets]
    with ThreadPoolExecutor(args.jobs) as pool:
        results = dict(zip(cells, pool.map(lambda cell: measure(args, *cell), cells)))
    rows = [["source only", *(f"{results[None, each]['PCK']:.1f}" for each in args.targets)]]
    for recipe in args.recipes:
        rows.append([recipe])
        for target in args.targets:
            result = results[recipe, target]
            gain = result["PCK"] - results[None, target]["PCK"]
            rows[-1].append(f"{result['PCK']:.1f} ({gain:+.1f}; {result['steps']} steps)")
    print(markdown_table(["PCK@0.05", *args.targets], rows))


if __name__ == "__main__":
    main()
