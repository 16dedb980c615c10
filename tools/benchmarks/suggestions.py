"""Compares the frames that `suggest` chooses from whole videos with random ones, on J-HMDB.

A well-trained model is fine-tuned on the true labels of either set, and scored on other clips.
Each seed scores on another quarter of the clips.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmpose_sfda.apis import adapt, predict, suggest
from mmpose_sfda.apis.scripts import as_command
from mmpose_sfda.io.results import read_summary
from mmpose_sfda.visualization.tables import markdown_table

from real_video import Target, pck

# The labels alone teach, so that the choice of frames is all that differs.
_LABELS_ALONE = {
    "model.losses.consensus.weight": 0,
    "model.losses.labelled.batch_size": 8,
    "default_hooks.fine_tuning.steps": 0,
    "default_hooks.guard.checks": 1,
}


def figures_of(args: argparse.Namespace, seed: int) -> Iterator[float]:
    """PCK before, after the suggested frames, and after the random ones."""
    source = args.data / "source_model/config.py", args.data / "source_model_2/model.pth"
    target, out = Target(args.data / "jhmdb", True, seed), args.out / f"seed_{seed}"
    clips, boxes = target.clips(scored=False), target.folder / "boxes.json"
    if not (out / "to_label/summary.json").exists():
        predict(*source, clips, out / "poses", boxes=boxes)
        suggest(out / "poses", out / "to_label", count=args.count)
    places = {(row["video"], row["frame"]): n for n, row in enumerate(target.rows(False))}
    suggested = read_summary(out / "to_label")["frames"]
    choices = dict(
        suggested=np.array([places[each["file"], each["frame"]] for each in suggested]),
        random=np.random.default_rng(seed).choice(len(places), args.count, replace=False),
    )
    yield pck(*source, target, out / "source.json")
    for name, chosen in choices.items():
        run, labels = out / name, target.write_labelled(chosen, out / f"{name}_frames/labels.json")
        adapt(
            *source,
            clips[0],
            run,
            boxes=boxes,
            labelled=labels,
            cfg_options=_LABELS_ALONE,
            iters=args.iters,
            seed=seed,
            resume=True,
        )
        yield pck(run / "config.py", run / "adapted.pth", target, run / "pck.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds both source models and jhmdb/")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/suggestions"))
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--iters", type=int, default=100)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    with as_command():
        args = parser.parse_args()
        table = np.array([list(figures_of(args, seed)) for seed in args.seeds])
    named = zip([*map(str, args.seeds), "Mean"], [*table, table.mean(axis=0)])
    rows = [[name, *(f"{each:.1f}" for each in figures)] for name, figures in named]
    print(markdown_table(["Seed", "Before", "Suggested", "Random"], rows))


if __name__ == "__main__":
    main()
