"""Trains on a few frames of DeepLabCut's open-field mouse, and adapts to the video beside them."""

import argparse
import csv
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmpose_sfda.apis import adapt, export
from mmpose_sfda.apis.running import shipped_config, train_to_end
from mmpose_sfda.apis.scripts import as_command, parse_settings
from mmpose_sfda.io.files import write_json
from mmpose_sfda.io.images import read_image
from mmpose_sfda.io.sampling import evenly
from mmpose_sfda.io.source_config import read_source_config
from mmpose_sfda.io.videos import describe, read_frames
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.visualization.tables import markdown_table

from real_video import errors_of

_MOUSE = Layout.of("mouse", "snout *_ear tail_base", "snout-*_ear-tail_base")


def box_of(image: np.ndarray) -> list[float]:
    """A square round the largest dark blob. No label has a part in it."""
    dark = cv2.morphologyEx((image[..., 0] < 50).astype(np.uint8), cv2.MORPH_OPEN, np.ones((9, 9)))
    blobs = cv2.connectedComponentsWithStats(dark)[2][1:]
    x, y, width, height, _ = blobs[blobs[:, 4].argmax()].tolist()
    side = 1.1 * float(np.hypot(width, height))
    return [x + (width - side) / 2, y + (height - side) / 2, side, side]


def labelled_frames(project: Path) -> list[dict[str, Any]]:
    """As COCO annotations, each with its `file_name`."""
    with next(project.glob("labeled-data/*/*.csv")).open() as file:
        rows = list(csv.reader(file))[3:]
    return [
        dict(
            dict.fromkeys(("id", "image_id"), number),
            category_id=1,
            file_name=str(project / name),
            bbox=box_of(read_image(project / name)),
            keypoints=np.c_[np.array(cells, float).reshape(-1, 2), np.full(4, 2)].ravel().tolist(),
        )
        for number, (name, *cells) in enumerate(rows)
    ]


def source_model(args: argparse.Namespace, frames: list[dict[str, Any]]) -> tuple[Path, Path]:
    """The benchmark's ResNet-18 with a new head, trained on `frames`."""
    folder, people = args.out / "source", read_source_config(args.data / "source_model/config.py")
    if not (folder / "model/config.py").exists():
        images = [dict(id=f["id"], file_name=f["file_name"], width=640, height=480) for f in frames]
        write_json(
            folder / "train.json", dict(images=images, annotations=frames, categories=[dict(id=1)])
        )
        weights = str(args.data / "source_model_2/model.pth")
        dataset = dict(
            type="CocoDataset", ann_file=str(folder / "train.json"), pipeline=people.pipeline
        )
        options = {
            "model.estimator": people.estimator,
            "model.estimator.head.out_channels": 4,
            "model.estimator.backbone.init_cfg": dict(
                type="Pretrained", checkpoint=weights, prefix="backbone."
            ),
            "model.min_crop_area": 1.0,
            "model.view": dict(
                _delete_=True, rotation=180, scale=(0.8, 1.2), shift=0.05, flip=0.5, color=0.25
            ),
            "train_dataset": dict(dataset, metainfo=_MOUSE.metainfo()),
            "train_dataloader": dict(batch_size=16, num_workers=0, dataset=dict(context=1.5)),
            "optim_wrapper.optimizer.lr": 1e-3,
            "train_cfg.max_iters": args.source_iters,
        }
        last = train_to_end(shipped_config("_base_/recipes/source.py"), folder, options, "Training")
        export(folder / "run_config.py", last[0], folder / "model")
    return folder / "model/config.py", folder / "model/adapted.pth"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds both source models")
    parser.add_argument("project", type=Path, help="DeepLabCut's openfield-Pranav-2018-10-30")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/mouse"))
    parser.add_argument("--frames", type=int, default=10, help="that the source is trained on")
    parser.add_argument("--source-iters", type=int, default=500)
    parser.add_argument("--recipes", nargs="+", default=["default"])
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--iters", type=int)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    with as_command():
        args = parser.parse_args()
        frames = labelled_frames(args.project.absolute())
        known = evenly(np.arange(len(frames)), args.frames).tolist()
        source = source_model(args, [frames[index] for index in known])
        rest = [(read_image(each["file_name"]), each) for each in frames if each["id"] not in known]
        video, boxes = next(args.project.glob("videos/*.mp4")), args.out / "boxes.json"
        if not boxes.exists():
            images = enumerate(read_frames(video, range(describe(video).frames)))
            write_json(boxes, [dict(video=video.name, frame=n, bbox=box_of(i)) for n, i in images])

        def row(name: str, model: tuple[Path, Path], chosen: object = "") -> list[str]:
            errors = errors_of(*model, rest)[0]
            return [name, f"{errors.mean():.2f}", f"{np.median(errors):.2f}", str(chosen)]

        rows = [row("source", source)]
        length = dict(minutes=args.minutes, iters=args.iters, resume=True)
        for recipe, seed in ((recipe, seed) for recipe in args.recipes for seed in args.seeds):
            run, options = (
                args.out / f"{Path(recipe).stem}_{seed}",
                parse_settings(args.cfg_options),
            )
            done = adapt(
                *source,
                video,
                run,
                boxes=boxes,
                recipe=recipe,
                cfg_options=options,
                seed=seed,
                **length,
            )
            rows.append(
                row(run.name, (run / "config.py", run / "adapted.pth"), done["guard"]["chosen"])
            )
    print(markdown_table(["Model", "Mean error (px)", "Median", "Chosen step"], rows))


if __name__ == "__main__":
    main()
