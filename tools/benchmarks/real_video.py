"""Runs `adapt` from a well-trained model, and scores the export with stock MMPose, crop by crop."""

import argparse
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from mmpose.apis import inference_topdown, init_model

from mmpose_sfda.adaptation.pck import by_keypoint, mean_known
from mmpose_sfda.apis import adapt
from mmpose_sfda.apis.scripts import as_command, parse_settings
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.videos import read_frames
from mmpose_sfda.visualization.tables import markdown_table

from shifts import target_folder

type Labelled = Iterator[tuple[Any, dict[str, Any]]]  # images, each with one of its annotations
_TOLERANCE = 0.05 * 1.25  # of the box's longer side, which the crop's exceeds by a quarter


def labelled_in(folder: Path) -> Labelled:
    """A folder has val.json and images/, or else labels.json and videos/."""
    if (folder / "videos").is_dir():
        for name, group in groupby(read_json(folder / "labels.json"), lambda row: row["video"]):
            rows = list(group)
            yield from zip(read_frames(folder / "videos" / name, [r["frame"] for r in rows]), rows)
    else:
        coco = read_json(folder / "val.json")
        files = {image["id"]: folder / "images" / image["file_name"] for image in coco["images"]}
        yield from ((read_image(files[row["image_id"]]), row) for row in coco["annotations"])


def pck(config: Path, checkpoint: Path, folder: Path, record: Path) -> float:
    """PCK@0.05 of the crop's side. The figure is kept in the file `record`."""
    if not record.exists():
        model, hits, known = init_model(str(config), str(checkpoint), device="cpu"), [], []
        for image, row in labelled_in(folder):
            [found] = inference_topdown(model, image, [row["bbox"]], "xywh")
            truth = np.reshape(row["keypoints"], (-1, 3))
            errors = np.linalg.norm(found.pred_instances.keypoints[0] - truth[:, :2], axis=1)
            hits.append(errors < _TOLERANCE * max(row["bbox"][2:]))
            known.append(truth[:, 2] > 0)
        write_json(record, mean_known(by_keypoint(np.array(hits), np.array(known))))
    return read_json(record)


def row_of(args: argparse.Namespace, target: str, seed: int) -> list[str]:
    """One run, which is resumed or looked up if it has begun."""
    source = args.data / "source_model/config.py", args.data / "source_model_2/model.pth"
    folder, lsp = target_folder(target, args.data, args.out / "data"), args.data / "lsp"
    is_video, run = (folder / "videos").is_dir(), args.out / target / f"{args.name}_{seed}"
    summary = adapt(
        *source,
        folder / ("videos" if is_video else "unlabelled.json"),
        run,
        boxes=folder / "boxes.json" if is_video else None,
        recipe=args.recipe,
        cfg_options=parse_settings(args.cfg_options),
        minutes=args.minutes,
        iters=args.iters,
        seed=seed,
        resume=True,
    )
    result = run / "config.py", run / "adapted.pth"
    figures = [
        pck(*source, folder, args.out / target / "source.json"),
        pck(*result, folder, run / "pck.json"),
        pck(*source, lsp, args.out / "lsp/source.json"),
        pck(*result, lsp, run / "pck_on_lsp.json"),
    ]
    facts = summary["steps"], round(summary["seconds"]["adaptation"]), summary["guard"]["chosen"]
    return [target, str(seed), *(f"{each:.1f}" for each in figures), *map(str, facts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds both source models, lsp/ and the targets")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/real_video"))
    parser.add_argument("--targets", nargs="+", default=["jhmdb", "buffy", "mesh", "false_colours"])
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--name", help="of these runs' folders (default: the recipe's)")
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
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
