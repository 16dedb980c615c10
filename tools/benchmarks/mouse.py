"""Measures `train` and `suggest` on any labelled project, such as DeepLabCut's open-field mouse.

Each seed shuffles the frames. The last two fifths are only tested on, from the whole frame.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.apis import adapt, held_out, predict, suggest, train
from mmpose_sfda.apis.scripts import as_command
from mmpose_sfda.io.files import write_json
from mmpose_sfda.io.labels import read_labels
from mmpose_sfda.io.labels.prepared import PreparedLabels
from mmpose_sfda.visualization.tables import markdown_table


class Trial:
    """One seed's split of a project."""

    def __init__(self, args: argparse.Namespace, seed: int) -> None:
        self.args, self.seed, self.out = args, seed, args.out / f"seed_{seed}"
        labels = read_labels([args.project])
        self.layout = labels.layout
        self.labels = PreparedLabels.of(labels.frames, args.out / "frames", labels.left_out)
        order = np.random.default_rng(seed).permutation(len(self.labels.images))
        self.first, self.pool, tested = np.split(order, [args.frames, round(0.6 * len(order))])
        self.val, self.tested = self._file("val", tested), self.labels.only(np.sort(tested))

    def _file(self, name: str, frames: np.ndarray) -> Path:
        self.labels.only(np.sort(frames)).write_coco(self.out / f"{name}.json", self.layout)
        return self.out / f"{name}.json"

    def row(self, name: str, more: Any = ()) -> list[str]:
        """Train on the first frames and some `more`, and test."""
        frames, args, start = np.r_[self.first, more].astype(int), self.args, time.process_time()
        options = dict(iters=args.iters, seed=self.seed, footage=args.footage, resume=True)
        options |= dict(input_size=args.input_size)
        summary = train(self._file(name, frames), self.out / name, val=self.val, **options)
        return self._cells(name, len(frames), summary["held_out"], start)

    def adapted(self) -> list[str]:
        """Adapt the first model to unlabelled footage alone, and test."""
        out, start = self.out / "adapted", time.process_time()
        options = dict(iters=self.args.iters // 4, seed=self.seed, resume=True)
        summary = adapt(model=self.out / "first", inputs=self.args.adapt_to, out=out, **options)
        print(summary["verdict"])
        model = Predictor(out / "config.py", out / "adapted.pth")
        return self._cells(
            "adapted", len(self.first), held_out.figures(model, self.tested)[0], start
        )

    def _cells(self, name: str, frames: int, tested: Any, start: float) -> list[str]:
        figures = tested["error"], tested["median"], tested["pck"], 100 * tested["found"]
        cells = [str(self.seed), name, str(frames), *(f"{each:.2f}" for each in figures)]
        print(*(cells := [*cells, f"{time.process_time() - start:.0f}"]), flush=True)
        return cells

    def suggested(self) -> list[int]:
        """The frames of the pool that `suggest` chooses. It sees none of their labels."""
        paths = {self.labels.images[n].resolve(): n for n in self.pool}
        images = [dict(id=n, file_name=str(path)) for n, path in enumerate(sorted(paths))]
        write_json(self.out / "pool.json", dict(images=images, annotations=[]))
        poses = predict(
            model=self.out / "first", inputs=self.out / "pool.json", out=self.out / "poses"
        )
        chosen = suggest(self.out / "poses", self.out / "to_label", count=self.args.count)
        return [paths[Path(poses["root"], each["file"]).resolve()] for each in chosen["frames"]]

    def rows(self) -> Iterator[list[str]]:
        """The first model and, with `--count`, the two ways to label more."""
        yield self.row("first")
        if self.args.adapt_to:
            yield self.adapted()
        if self.args.count:
            yield self.row("suggested", self.suggested())
            yield self.row("random", self.pool[: self.args.count])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/mouse"))
    parser.add_argument("--frames", type=int, default=20, help="that the first model trains on")
    parser.add_argument("--count", type=int, help="then label so many more, suggested or random")
    parser.add_argument("--iters", type=int, default=900)
    parser.add_argument("--input-size", type=int)
    parser.add_argument("--footage", type=Path, help="for `train`")
    parser.add_argument("--adapt-to", type=Path, help="then run `adapt` on this footage")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    with as_command():
        args = parser.parse_args()
        rows = [row for seed in args.seeds for row in Trial(args, seed).rows()]
    titles = ["Seed", "Labels", "Frames", "Error (px)", "Median", "PCK", "Found (%)", "CPU (s)"]
    print(markdown_table(titles, rows))


if __name__ == "__main__":
    main()
