"""The comparators, MAPS and our default from one source model, at equal time, in one table of PCK.

Each method first takes the same search over learning rates, on a target that is not in the table.
What is finished is skipped, and what was cut short goes on.
"""

import argparse
import contextlib
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mmpose_sfda.apis import adapt, export
from mmpose_sfda.apis.scripts import as_command, parse_settings
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.source_config import read_config, read_source_config
from mmpose_sfda.io.weights import last_checkpoint
from mmpose_sfda.visualization.tables import markdown_table

from real_video import Target, pck
from runs import ROOT, Run, add_run_arguments, mean_and_spread, parse_options
from shifts import target_folder

WITH_SOURCE = ("regda", "udape", "cc_ssl", "uda_animal")
METHODS = (*WITH_SOURCE, "post", "maps", "default")
_RATE = "optim_wrapper.optimizer.lr"
# The demo's small model was trained on mild views, and its animals must not be mirrored.
_DEMO: dict[str, Any] = {"model.mirror": False, "model.min_crop_area": 0.8}
for _view in ("model.teacher_view", "model.student_view"):
    _DEMO |= {f"{_view}.rotation": 30, f"{_view}.shear": 10, f"{_view}.scale": "(0.75,1.25)"}


class Cell(NamedTuple):
    """One run. Its learning rate is `factor` times that of the method's config."""

    method: str
    target: str
    factor: float = 1
    seed: int = 0


def as_images(target: Target, folder: Path) -> Path:
    """A folder with `unlabelled.json` and `images/`. Videos become numbered frames in `folder`."""
    if not target.clips(scored=False):
        return target.folder
    if not (folder / "unlabelled.json").exists():
        images, boxes = [], []
        for number, (image, row) in enumerate(target.scored()):
            name = f"{Path(row['video']).stem}/{row['frame']:06d}.png"
            write_image(folder / "images" / name, image)
            images.append(dict(id=number, file_name=name))
            boxes.append(dict(id=number, image_id=number, bbox=row["bbox"]))
        write_json(folder / "unlabelled.json", dict(images=images, annotations=boxes))
    return folder


@dataclass
class Study:
    """What all the runs share."""

    args: argparse.Namespace
    source: tuple[Path, Path]  # the model's config and checkpoint
    source_images: Path
    options: dict[str, Any]
    prior_config: Path

    @classmethod
    def of(cls, args: argparse.Namespace) -> Study:
        """On the real images or, with `--demo`, on what `mmpose-sfda demo` left."""
        data, benchmark = args.data, ROOT / "configs/benchmark"
        if not args.demo:
            source = data / "source_model/config.py", data / "source_model_2/model.pth"
            return cls(args, source, data / "lsp", {}, benchmark / "post_prior.py")
        last = last_checkpoint(data / "source") or sys.exit(f"error: {data} holds no demo.")
        source = _exported(data / "source", last, args.out / "source")
        return cls(args, source, data / "data/source", _DEMO, benchmark / "post_prior_demo.py")

    def target(self, name: str) -> Target:
        """A simulated one is made, once."""
        root = self.args.data / "data" if self.args.demo else self.args.data
        return Target(target_folder(name, root, self.args.out / "data"))

    def images(self, name: str) -> Path:
        """What tools/train.py adapts to."""
        return as_images(self.target(name), self.args.out / "data" / name)

    def prior(self) -> Path:
        """POST's, which is trained once. Its time is not counted, as the source model's is not."""
        layout = self.args.out / "data/layout.py"
        layout.parent.mkdir(parents=True, exist_ok=True)
        layout.write_text(f"dataset_info = {read_source_config(self.source[0]).metainfo!r}\n")
        options = {
            "train_dataset.data_root": self.source_images,
            "train_dataset.metainfo.from_file": layout,
            "train_cfg.max_iters": self.args.prior_iters,
        }
        return Run(self.prior_config, self.args.out / "prior", options).train()

    def measure(self, cell: Cell) -> dict[str, float]:
        """The cell's `pck`, and any `steps` and `seconds`."""
        args, target = self.args, self.target(cell.target)
        if cell.method == "source":
            return dict(pck=pck(*self.source, target, args.out / cell.target / "source.json"))
        length = f"{args.iters}steps" if args.iters else f"{args.minutes:g}min"
        folder = args.out / cell.target / f"{cell.method}_{length}_x{cell.factor:g}_{cell.seed}"
        record = folder.with_name(f"{folder.name}.json")
        if not record.exists():
            start = time.perf_counter()
            files = (self._default if cell.method == "default" else self._other)(cell, folder)
            seconds = time.perf_counter() - start
            steps = read_config(folder / "run_config.py").train_cfg.max_iters
            found = pck(*files, target, folder / "pck.json")
            write_json(record, dict(pck=found, steps=steps, seconds=seconds))
        return read_json(record)

    def _default(self, cell: Cell, folder: Path) -> tuple[Path, Path]:
        target, args = self.target(cell.target), self.args
        clips, recipe = target.clips(scored=False), ROOT / "configs/_base_/recipes/default.py"
        options = {_RATE: cell.factor * read_config(recipe).optim_wrapper.optimizer.lr}
        adapt(
            *self.source,
            clips or target.folder / "unlabelled.json",
            folder,
            boxes=target.folder / "boxes.json" if clips else None,
            cfg_options=options | parse_settings(args.cfg_options),
            minutes=None if args.iters else args.minutes,
            iters=args.iters,
            seed=cell.seed,
            resume=True,
        )
        return folder / "config.py", folder / "adapted.pth"

    def _other(self, cell: Cell, folder: Path) -> tuple[Path, Path]:
        args, config = self.args, ROOT / f"configs/benchmark/{cell.method}.py"
        options = self.options | {
            "data_root": self.images(cell.target),
            "model.estimator": self.source[0],
            "model.source_checkpoint": self.source[1],
            "train_cfg.minutes": None if args.iters else args.minutes,
            "train_cfg.max_iters": args.iters,
            "default_hooks.checkpoint.max_keep_ckpts": 1,
            "randomness.seed": cell.seed,
            _RATE: cell.factor * read_config(config).optim_wrapper.optimizer.lr,
        }
        if cell.method in WITH_SOURCE:
            options["train_dataloader.dataset.source.data_root"] = self.source_images
        if cell.method in ("cc_ssl", "uda_animal"):
            options[f"model.losses.{cell.method}.video"] = bool(
                self.target(cell.target).clips(scored=False)
            )
        if cell.method == "post":
            options["model.losses.post.prior"] = args.out / "prior"
        run = Run(
            config, folder, options | parse_options(args.cfg_options), flags=["--no-validate"]
        )
        return _exported(folder, run.train(), folder / "model")


def _exported(run: Path, checkpoint: Path, out: Path) -> tuple[Path, Path]:
    files = out / "config.py", out / "adapted.pth"
    return files if all(map(Path.exists, files)) else export(run / "run_config.py", checkpoint, out)


def _measure(study: Study, cell: Cell) -> dict[str, float]:
    """As `Study.measure`. A run that diverged has a PCK of 0, so the search passes over it."""
    try:
        return study.measure(cell)
    except SystemExit as error:
        if "not finite" not in str(error):
            raise
        return dict(pck=0, steps=0, seconds=0)


@contextlib.contextmanager
def _mapper(jobs: int) -> Iterator[Callable[..., Any]]:
    if jobs == 1:
        yield map
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield pool.map


def _search(args: argparse.Namespace, measure: Callable[..., Any]) -> dict[str, float]:
    """Each method's best factor. It prints the search."""
    if len(args.factors) == 1:
        return dict.fromkeys(args.methods, args.factors[0])
    found = measure([Cell(m, args.search_on, f) for m in args.methods for f in args.factors])
    pcks = {m: [found[m, args.search_on, f, 0]["pck"] for f in args.factors] for m in args.methods}
    header = [f"PCK on {args.search_on}", *(f"Rate x {each:g}" for each in args.factors)]
    print(markdown_table(header, [[m, *(f"{v:.1f}" for v in row)] for m, row in pcks.items()]))
    print(flush=True)
    return {method: args.factors[row.index(max(row))] for method, row in pcks.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds both source models, lsp/ and the targets")
    parser.add_argument("--demo", action="store_true", help="DATA is from `mmpose-sfda demo`")
    parser.add_argument("--targets", nargs="+", default=["jhmdb", "buffy", "mesh", "false_colours"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--search-on", default="low_light", help="the target of the search")
    parser.add_argument("--factors", nargs="+", type=float, default=[0.1, 0.3, 1.0, 3.0])
    parser.add_argument("--minutes", type=float, default=10, help="for each run")
    parser.add_argument("--iters", type=int, help="steps for each run, in place of --minutes")
    parser.add_argument("--prior-iters", type=int, default=3000, help="steps for POST's prior")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    add_run_arguments(parser)
    parser.set_defaults(out=Path("work_dirs/comparators"), seeds=[0])
    args = parser.parse_args()
    args.data, args.out = args.data.resolve(), args.out.resolve()
    if args.demo:
        args.targets, args.factors = ["target"], [1.0]
    searched = [args.search_on] if len(args.factors) > 1 else []
    if set(searched) & set(args.targets):
        parser.error("the search must not see a target of the table")
    with as_command(), _mapper(args.jobs) as mapped:
        study = Study.of(args)
        for name in args.targets + searched:
            study.images(name)
        if "post" in args.methods:
            study.prior()

        def measure(cells: list[Cell]) -> dict[Cell, dict[str, float]]:
            return dict(zip(cells, mapped(partial(_measure, study), cells)))

        factors = _search(args, measure)
        cells = {"source": [[Cell("source", target)] for target in args.targets]}
        for method, factor in factors.items():
            cells[method] = [[Cell(method, t, factor, s) for s in args.seeds] for t in args.targets]
        found = measure([cell for row in cells.values() for seeds in row for cell in seeds])
    rows = []
    for method, row in cells.items():
        runs = [found[cell] for seeds in row for cell in seeds]
        rows.append(
            [
                method,
                "yes" if method in WITH_SOURCE else "no",
                f"{factors.get(method, 1):g}",
                *(mean_and_spread([found[cell]["pck"] for cell in seeds]) for seeds in row),
                *(
                    f"{statistics.fmean(r.get(k, 0) for r in runs):.0f}"
                    for k in ("steps", "seconds")
                ),
            ]
        )
    header = ["PCK@0.05", "Source images", "Rate x", *args.targets, "Steps", "Seconds"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
