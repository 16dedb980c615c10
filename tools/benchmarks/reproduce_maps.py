"""Runs one task of the MAPS paper over several seeds, and prints it beside the paper's figures.

What is finished is skipped, and what was cut short goes on.
"""

import argparse
from pathlib import Path

from mmpose_sfda.visualization.tables import markdown_table

from maps_paper import ABLATIONS, COMPARATORS, PAPER, comparator_row
from runs import ROOT, Run, add_run_arguments, mean_and_spread, parse_options

CONFIGS = ROOT / "configs/maps"
_FOR_PRIOR = ("data_root", "split_root", "randomness", "train_cfg.max_iters")


def run_seed(
    args: argparse.Namespace, methods: list[str], seed: int
) -> dict[str, dict[str, float]]:
    """Each method's test metrics on the target."""
    folder = args.out / args.task / f"seed{seed}"
    options = {**parse_options(args.cfg_options), "randomness.seed": seed}
    source = Run(CONFIGS / f"{args.task}_source.py", folder / "source", options)
    checkpoint = source.train()
    results = dict(source=source.test(checkpoint))
    for method in methods:
        name = args.task if method == "maps" else f"{args.task}_{method}"
        config = CONFIGS / ("ablations" if method in ABLATIONS else "") / f"{name}.py"
        own = {**options, "model.source_checkpoint": checkpoint}
        if method in COMPARATORS:
            config = CONFIGS.with_name("comparators") / f"{name}.py"
        if method == "post":  # the prior has no estimator, and no loader to validate with
            shared = {k: v for k, v in options.items() if k.startswith(_FOR_PRIOR)}
            prior = Run(config.with_stem(f"{name}_prior"), folder / "post_prior", shared)
            own["model.losses.post.prior"] = prior.train()
        run = Run(config, folder / method, own)
        results[method] = run.test(run.train())
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=PAPER)
    parser.add_argument("--ablations", action="store_true", help="also Tables V to VIII")
    parser.add_argument("--comparators", action="store_true", help="also the five other methods")
    parser.add_argument("--subpixel", action="store_true", help="PCK in pixels, not heatmap cells")
    add_run_arguments(parser)
    args = parser.parse_args()
    args.out = args.out or Path("work_dirs/reproduce")
    columns, paper = PAPER[args.task]
    methods = [m for m in paper if m != "source" and (args.ablations or m not in ABLATIONS)]
    methods += list(COMPARATORS) if args.comparators else []
    seeds = [run_seed(args, methods, seed) for seed in args.seeds]

    prefix = "" if args.subpixel else "cells/"
    rows = []
    for method in ["source", *methods]:
        ours = [[s[method].get(prefix + name, float("nan")) for s in seeds] for name in columns]
        rows.append([f"{method}, ours", *map(mean_and_spread, ours)])
        theirs = paper[method].split() if method in paper else comparator_row(args.task, method)
        rows.append([f"{method}, the paper's", *theirs])
    print(markdown_table(["PCK@0.05", *columns], rows))


if __name__ == "__main__":
    main()
