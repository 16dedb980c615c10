"""`adapt` with and without `--calibration`: on rendered scenes, and on a real rig's videos."""

import argparse
import itertools
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmpose_sfda.apis import adapt, export, predict
from mmpose_sfda.apis.rig_loading import RigOptions
from mmpose_sfda.geometry.cameras import Rig
from mmpose_sfda.geometry.tracking import Tracker
from mmpose_sfda.io.calibration.opencv import write_opencv_cameras
from mmpose_sfda.io.files import write_json
from mmpose_sfda.io.images import write_image
from mmpose_sfda.multiview.bodies import find_bodies
from mmpose_sfda.skeletons.humans import SHELF14
from mmpose_sfda.synthetic.bodies import HUMAN
from mmpose_sfda.synthetic.render import FIELD, STUDIO, Look
from mmpose_sfda.synthetic.scenes import crowd, photograph, ring_rig
from mmpose_sfda.visualization.tables import markdown_table

from runs import ROOT, Run, mean_and_spread

_LIMBS = [
    (f"{side}_{a}", f"{side}_{b}")
    for side in ("left", "right")
    for chain in (("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle"))
    for a, b in itertools.pairwise(chain)
]


def film(path: Path, rig: Rig, look: Look, frames: int, seed: int, labelled: bool = True) -> None:
    """A COCO file of scenes of one or two people, with a folder of images for each camera."""
    rng, look = np.random.default_rng(seed), replace(look, sided=False)
    images: list[dict[str, Any]] = []
    people: list[dict[str, Any]] = []
    for frame in range(frames):
        poses = crowd(HUMAN, 1 + frame % 2, 900, rng)
        joints = torch.tensor(poses[:, HUMAN.indices(SHELF14.keypoints)]).float()
        for view, pixels in enumerate(rig.project(joints)[0].transpose(0, 1).numpy()):
            camera, name = rig.cameras.take(view), f"{path.stem}/cam{view}/{frame:05d}.jpg"
            write_image(path.parent / "images" / name, photograph(camera, HUMAN, poses, look, rng))
            width, height = camera.size.int().tolist()
            images.append(dict(id=len(images), file_name=name, width=width, height=height))
            for xy in pixels.astype(float):
                box = [*xy.min(axis=0), *np.ptp(xy, axis=0)]
                people.append(
                    dict(id=len(people), image_id=len(images) - 1, category_id=1, bbox=box)
                )
                if labelled:
                    people[-1]["keypoints"] = np.c_[xy, np.full(len(xy), 2)].ravel().tolist()
    category = dict(id=1, name="person", keypoints=SHELF14.keypoints)
    write_json(path, dict(images=images, annotations=people, categories=[category]))


def rendered(args: argparse.Namespace) -> str:
    """PCK on other frames of the target rig. The source has another look and other cameras."""
    data, size = args.out / "data", (224, 168)
    rig = ring_rig(args.cameras, size, radius=6000, height=2600, field_of_view=40, turn=50)
    if not (data / "cameras.yml").exists():
        film(data / "train.json", ring_rig(4, size), STUDIO, 600, seed=0)
        film(data / "unlabelled.json", rig, FIELD, 300, seed=1, labelled=False)
        film(data / "val.json", rig, FIELD, 100, seed=2)
        write_opencv_cameras(data / "cameras.yml", rig)
    model = args.out / "model/config.py", args.out / "model/adapted.pth"
    if not model[1].exists():
        config = ROOT / "configs/benchmark/sources/people.py"
        last = Run(config, args.out / "source", dict(data_root=data)).train()
        export(args.out / "source/run_config.py", last, args.out / "model")
    ways = dict(single=dict(), rig=dict(calibration=data / "cameras.yml", units="mm", up="z"))
    pck = defaultdict(list)
    for seed, (name, options) in itertools.product(args.seeds, ways.items()):
        options |= dict(boxes=data / "unlabelled.json", val=data / "val.json", resume=True)
        out = args.out / f"{name}_{seed}"
        done = adapt(
            *model, data / "images/unlabelled", out, minutes=args.minutes, seed=seed, **options
        )
        val = done["val"] or {}
        pck["source"] = [val["before"]["pck"]]
        pck[name].append(val["after"]["pck"])
    return markdown_table(["Model", "PCK@0.05"], [[k, mean_and_spread(v)] for k, v in pck.items()])


def held_out_figures(calibration: Path, predicted: Path, view: int) -> list[float]:
    """Of the 3D poses from all cameras but `view`, against the 2D poses in that one.

    They are the median miss in pixels, the joints a frame that miss by under 20, the mean
    deviation of a limb's length from its median as a percentage, and all the joints a frame.
    """
    recording = RigOptions().open_usable(calibration, predicted)
    poses = RigOptions().poses(recording, predicted)
    rig, frames = recording.rig, poses.frames
    rest = [each for each in range(len(rig)) if each != view]
    bodies = find_bodies(rig.cameras.take(rest), poses.read(frames)[:, rest])
    seen = poses.read(frames)[bodies.frames, view]
    misses = (rig.project(bodies.joints)[0][:, view, None] - seen[..., :2]).norm(dim=-1)
    misses = misses.where(seen[..., 2] > 0, torch.nan)
    nearest = misses.nanmedian(dim=-1).values.nan_to_num(torch.inf).argmin(dim=1)
    misses = misses[torch.arange(len(misses)), nearest]
    tracker, spreads = Tracker(len(frames)), []
    ids = np.concatenate([tracker(f, bodies.joints[bodies.frames == f].numpy()) for f in frames])
    ends = np.array([poses.layout.indices(limb) for limb in _LIMBS])
    lengths = bodies.joints[:, torch.as_tensor(ends)].diff(dim=2)[:, :, 0].norm(dim=-1)
    for person in np.unique(ids):
        own = lengths[ids == person]
        if len(own) >= len(frames) / 4:
            spreads.append((own / own.nanmedian(dim=0).values - 1).abs().flatten())
    return [
        float(misses.nanmedian()),
        float((misses < 20).sum() / len(frames)),
        100 * float(torch.cat(spreads).nanmean()),
        float((bodies.scores > 0).sum() / len(frames)),
    ]


def real(args: argparse.Namespace) -> str:
    """Adapts on all cameras but the last, which only ever judges."""
    videos = sorted((args.data / "videos").iterdir())
    calibration, boxes = args.data / "calibration.toml", dict(detector=args.detector, min_score=0.8)
    source: tuple[Path, Path] = tuple(args.model)
    runs = {("source", 0): source}
    for seed, name in itertools.product(args.seeds, ("single", "rig")):
        out = args.out / f"{name}_{seed}"
        options: dict[str, Any] = dict(
            boxes, minutes=args.minutes, calibration=calibration if name == "rig" else None
        )
        adapt(*source, videos[:-1], out, seed=seed, resume=True, **options)
        runs[name, seed] = out / "config.py", out / "adapted.pth"
    figures = defaultdict(list)
    for (name, seed), model in runs.items():
        if not (out := args.out / f"poses_{name}_{seed}").exists():
            predict(*model, videos, out, **boxes)
        figures[name].append(held_out_figures(calibration, out, len(videos) - 1))
    heads = ["Miss (px)", "Joints within 20 px", "Limb spread (%)", "Joints"]
    rows = [[name, *map(mean_and_spread, zip(*values))] for name, values in figures.items()]
    return markdown_table(["Model", *heads], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="finished runs there are reused")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, help="of each `adapt` (default: its own)")
    tables = parser.add_subparsers(required=True)
    (first := tables.add_parser("rendered")).set_defaults(table=rendered)
    first.add_argument("--cameras", type=int, default=3)
    (second := tables.add_parser("real")).set_defaults(table=real)
    second.add_argument("data", type=Path, help="holds calibration.toml and videos/")
    for name in ("model", "detector"):
        second.add_argument(f"--{name}", nargs=2, required=True, metavar=("CONFIG", "CHECKPOINT"))
    args = parser.parse_args()
    print(args.table(args))


if __name__ == "__main__":
    main()
