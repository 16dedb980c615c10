"""Runs `adapt` from a well-trained model, and scores the export with stock MMPose, crop by crop."""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.device import get_device
from mmpose.apis import inference_topdown, init_model

from mmpose_sfda.adaptation.pck import by_keypoint, mean_known
from mmpose_sfda.apis import adapt
from mmpose_sfda.apis.scripts import as_command, parse_settings
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.images import read_image, write_image
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.videos import read_frames
from mmpose_sfda.visualization.tables import markdown_table

from shifts import target_folder

type Labelled = Iterable[tuple[Any, dict[str, Any]]]  # images, each with one of its annotations
_TOLERANCE = 0.05 * 1.25  # of the box's longer side, which the crop's exceeds by a quarter
_NEW_CLIPS = "_new_clips"  # a target of videos with this ending is scored on every fourth clip


def _frames(folder: Path, rows: Iterable[dict[str, Any]]) -> Labelled:
    for name, group in groupby(rows, lambda row: row["video"]):
        own = list(group)
        yield from zip(read_frames(folder / "videos" / name, [row["frame"] for row in own]), own)


@dataclass
class Target:
    """Holds unlabelled.json, val.json and images/; or boxes.json, labels.json and videos/."""

    folder: Path
    has_new_clips: bool = False  # if so, the clips that are scored are not adapted to
    first_new_clip: int = 0  # every fourth one is scored, from this on

    def clips(self, scored: bool) -> list[Path]:
        """Those that are scored, or those that are adapted to."""
        every = sorted(self.folder.glob("videos/*"))
        new = every[self.first_new_clip % 4 :: 4]
        return [clip for clip in every if not self.has_new_clips or (clip in new) == scored]

    def rows(self, scored: bool) -> list[dict[str, Any]]:
        """The labels of those clips."""
        names = {clip.name for clip in self.clips(scored)}
        return [row for row in read_json(self.folder / "labels.json") if row["video"] in names]

    def scored(self) -> Labelled:
        """What a model is scored on."""
        if self.clips(True):
            return _frames(self.folder, self.rows(True))
        coco = read_json(self.folder / "val.json")
        files = {each["id"]: self.folder / "images" / each["file_name"] for each in coco["images"]}
        return ((read_image(files[row["image_id"]]), row) for row in coco["annotations"])

    def write_labelled(self, places: np.ndarray, path: Path) -> Path:
        """A COCO file of the frames at some `places` among the rows that are adapted to."""
        if not path.exists():
            rows, images, annotations = self.rows(False), [], []
            chosen = (rows[index] for index in np.sort(places))
            for number, (image, row) in enumerate(_frames(self.folder, chosen)):
                write_image(path.with_name(f"{number}.png"), image)
                images.append(dict(id=number, file_name=f"{number}.png"))
                annotations.append(
                    dict(image_id=number, bbox=row["bbox"], keypoints=row["keypoints"])
                )
            write_json(path, dict(images=images, annotations=annotations))
        return path


def errors_of(config: Path, checkpoint: Path, labelled: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """(N, K) errors in pixels, NaN where there is no label; and (N,) the boxes' longer sides."""
    model, errors, sides = init_model(str(config), str(checkpoint), device=get_device()), [], []
    for image, row in labelled:
        [found] = inference_topdown(model, image, [row["bbox"]], "xywh")
        truth = np.reshape(row["keypoints"], (-1, 3))
        distances = np.linalg.norm(found.pred_instances.keypoints[0] - truth[:, :2], axis=1)
        errors.append(np.where(truth[:, 2] > 0, distances, np.nan))
        sides.append(max(row["bbox"][2:]))
    return np.array(errors), np.array(sides)


def pck(config: Path, checkpoint: Path, target: Target, record: Path) -> float:
    """PCK@0.05 of the crop's side. The figure is kept in the file `record`."""
    if not record.exists():
        errors, sides = errors_of(config, checkpoint, target.scored())
        hits = errors < _TOLERANCE * sides[:, None]
        write_json(record, mean_known(by_keypoint(hits, np.isfinite(errors))))
    return read_json(record)


def row_of(args: argparse.Namespace, name: str, seed: int) -> list[str]:
    """One run, which is resumed or looked up if it has begun."""
    source = args.data / "source_model/config.py", args.data / "source_model_2/model.pth"
    folder = target_folder(name.removesuffix(_NEW_CLIPS), args.data, args.out / "data")
    target, lsp = Target(folder, name.endswith(_NEW_CLIPS)), Target(args.data / "lsp")
    run, clips = args.out / name / f"{args.name}_{seed}", target.clips(scored=False)
    labels = None
    if args.labelled:
        places = evenly(np.arange(len(target.rows(False))), args.labelled)
        labels = target.write_labelled(
            places, args.out / f"data/{name}_{args.labelled}/labels.json"
        )
    summary = adapt(
        *source,
        clips or folder / "unlabelled.json",
        run,
        boxes=folder / "boxes.json" if clips else None,
        labelled=labels,
        recipe=args.recipe,
        cfg_options=parse_settings(args.cfg_options),
        minutes=args.minutes,
        iters=args.iters,
        seed=seed,
        resume=True,
    )
    if summary["notes"]:  # such as a failed download: the figures would be of another recipe
        raise InputError(f"{run} lacks a part of its recipe. {' '.join(summary['notes'])}")
    result = run / "config.py", run / "adapted.pth"
    figures = [
        pck(*source, target, args.out / name / "source.json"),
        pck(*result, target, run / "pck.json"),
        pck(*source, lsp, args.out / "lsp/source.json"),
        pck(*result, lsp, run / "pck_on_lsp.json"),
    ]
    facts = summary["steps"], round(summary["seconds"]["adaptation"]), summary["guard"]["chosen"]
    return [name, str(seed), *(f"{each:.1f}" for each in figures), *map(str, facts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds both source models, lsp/ and the targets")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/real_video"))
    parser.add_argument("--targets", nargs="+", default=["jhmdb", "buffy", "mesh", "false_colours"])
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--name", help="of these runs' folders (default: the recipe's)")
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--labelled", type=int, help="frames of the videos whose labels are given")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--iters", type=int)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    with as_command():
        args = parser.parse_args()
        args.name = args.name or Path(args.recipe).stem
        rows = [row_of(args, target, seed) for target in args.targets for seed in args.seeds]
    header = ["Target", "Seed", "Before", "After", "LSP before", "LSP after"]
    print(markdown_table([*header, "Steps", "Seconds", "Chosen step"], rows))


if __name__ == "__main__":
    main()
