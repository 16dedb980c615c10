"""`rig calibrate` against known cameras: on Shelf, on a given rig, and on synthetic rigs."""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from shelf import CALIBRATION, FRAMES, SIZE, VIEWS, quietly, scores

from mmpose_sfda.apis import rig_calibrate, rig_predict
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.cameras import Camera, Rig
from mmpose_sfda.geometry.tracking import mean_distances
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.pairing import pair
from mmpose_sfda.multiview.calibration.certainty import rotation_errors, view_rotations
from mmpose_sfda.multiview.calibration.world import Similarity
from mmpose_sfda.papers.voxelpose_da.datasets.campus_shelf import read_actors
from mmpose_sfda.visualization.tables import markdown_table

COLUMNS = ["Rotation", "Of the views", "Stated", "Focal (%)", "Offsets", "CPU (s)"]
MOST_OFF = 80
# Cameras, people, frames, the noise in pixels, and k1.
SYNTHETIC = [
    (2, 1, 300, 2, 0),
    (3, 1, 300, 5, 0),
    (4, 3, 300, 2, -0.25),
    (4, 2, 3000, 2, 0),
    (4, 2, 30000, 2, 0),
    (8, 5, 300, 3, -0.1),
    (16, 2, 300, 2, 0),
]


def calibrated(
    truth: Rig, offsets: Any, source: Path | None, out: Path, **options: Any
) -> tuple[list[str], Camera | None]:
    """The cells under `COLUMNS`, and the cameras unless the footage was refused."""
    start = time.process_time()
    try:
        summary = quietly(rig_calibrate, source, out, **options)
    except InputError as error:
        return [f"refused: {error}", *[""] * 4, f"{time.process_time() - start:.0f}"], None
    seconds, own = time.process_time() - start, list(summary["cameras"].values())
    found = read_calibration(summary["calibration"]).rig.cameras
    true = truth.cameras.take(
        [*pair(list(summary["cameras"]), dict(enumerate(truth.names))).values()]
    )
    pairs = np.triu_indices(len(own), 1)
    axes = rotation_errors(found.rotation.double().numpy(), true.rotation.double().numpy())
    views = rotation_errors(view_rotations(found), view_rotations(true._replace(size=found.size)))
    cells = [
        f"{np.median(axes[pairs]):.2f}",
        f"{np.median(views[pairs]):.2f}",
        f"{np.median([each['rotation_error'] for each in own]):.2f}",
        f"{100 * (found.focal / true.focal - 1).abs().max():.1f}",
        f"{np.abs(np.subtract([each['offset'] for each in own], offsets)).max():.2f}",
        f"{seconds:.0f}",
    ]
    return cells, found


def _joints(frame: dict[str, Any], count: int) -> np.ndarray:
    return np.array([each["xyz"] for each in frame["people"]], float).reshape(-1, count, 3)


def align(folder: Path, reference: Path, rough: Similarity) -> None:
    """Move the poses in `folder` onto those in `reference` by one similarity. No label is used."""
    poses, wanted = (read_json(each / "poses3d.json") for each in (folder, reference))
    count, pairs = len(poses["keypoints"]), []
    for frames in zip(poses["frames"], wanted["frames"]):
        own, theirs = (_joints(each, count) for each in frames)
        near = np.nonzero(mean_distances(rough.points(own), theirs) < 400)
        pairs.append(np.stack([own[near[0]], theirs[near[1]]]).reshape(2, -1, 3))
    points = np.concatenate(pairs, axis=1)
    own, theirs = points[:, np.isfinite(points).all(axis=(0, 2))]
    a, b = own - own.mean(axis=0), theirs - theirs.mean(axis=0)
    turn = Rotation.align_vectors(b, a)[0].as_matrix()
    scale = (b * (a @ turn.T)).sum() / (a * a).sum()
    change = Similarity(scale, turn, theirs.mean(axis=0) - scale * turn @ own.mean(axis=0))
    for person in (each for frame in poses["frames"] for each in frame["people"]):
        person["xyz"] = change.points(np.array(person["xyz"], float)).tolist()
    write_json(folder / "poses3d.json", poses)


def _pcp(folder: Path, labels: np.ndarray) -> str:
    """Over all of Shelf's frames. One that the results lack counts as empty."""
    poses = read_json(folder / "poses3d.json")
    known = {each["frame"]: each for each in poses["frames"]}
    poses["frames"] = [known.get(n, dict(frame=n, people=[])) for n in range(len(labels))]
    write_json(folder / "poses3d.json", poses)
    return f"{scores(folder, labels)['PCP3D']:.2f}"


def shelf(scratch: Path, args: argparse.Namespace) -> Iterator[list[str]]:
    """Each camera but the first is moved by up to 80 frames, and loses what leaves the take."""
    [data] = args.paths
    truth, labels = (
        read_calibration(data / CALIBRATION).rig,
        read_actors(data / "actorsGT.mat", FRAMES),
    )
    yield ["Seed", "Planted", "Lenses", *COLUMNS, "PCP3D", "True calibration's"]
    for seed in args.seeds:
        rng, folder = np.random.default_rng(seed), scratch / str(seed)
        views = sorted(rng.permutation(list(VIEWS))[: args.cameras].tolist())
        late = dict(zip(views, [0, *rng.integers(-MOST_OFF, MOST_OFF + 1, 4).tolist()]))
        for view, offset in late.items():
            (own := folder / "in" / view).mkdir(parents=True)
            for number, path in enumerate(sorted((data / "openpose" / view).iterdir()), offset):
                if 0 <= number < len(FRAMES):
                    shutil.copyfile(path, own / f"{number:06d}_keypoints.json")
        given: dict[str, Any] = dict(source=folder / "in", image_size=SIZE)
        true = folder / "true"
        quietly(rig_predict, data / CALIBRATION, **given, out=true, offsets=late)
        best = _pcp(true, labels)
        for name, lenses in dict(unknown=None, given=data / CALIBRATION).items():
            out, poses = folder / name, folder / f"{name} poses"
            cells, found = calibrated(truth, [*late.values()], **given, out=out, intrinsics=lenses)
            pcp = ""
            if found:
                quietly(rig_predict, out / "calibration.toml", **given, out=poses)
                _pcp(poses, labels)
                align(
                    poses, true, Similarity.between(found, truth.cameras.take([*map(int, views)]))
                )
                pcp = _pcp(poses, labels)
            planted = ", ".join(f"{view}: {offset}" for view, offset in late.items())
            yield [str(seed), planted, name, *cells, pcp, best]


def given(scratch: Path, args: argparse.Namespace) -> Iterator[list[str]]:
    """A recording in step, against its calibration: from nothing, with its lenses, and from it."""
    path, source = args.paths
    world = dict(units=args.units, up=args.up)
    truth = read_calibration(path, **world).rig
    size = truth.cameras.size[0].int().tolist()
    yield ["Given", *COLUMNS]
    for name, options in [
        ("nothing", dict(image_size=size)),
        ("`--intrinsics`", dict(intrinsics=path)),
        ("`--calibration`", dict(calibration=path, **world)),
    ]:
        out = scratch / name.strip("`-")
        yield [name, *calibrated(truth, 0, source, out, **options)[0]]


def synthetic(scratch: Path, args: argparse.Namespace) -> Iterator[list[str]]:
    """Generated people, with 5% of the keypoints missing and 3% far off. Offsets are fractions."""
    sys.path.append(str(Path(__file__).parents[2]))
    from tests import motion, rigs

    yield ["Seed", "Cameras", "People", "Frames", "Noise", "k1", *COLUMNS, "Tilt"]
    for seed in args.seeds:
        for index, (views, people, frames, noise, k1) in enumerate(SYNTHETIC):
            scene = motion.Scene.of(views, people, frames, 100 * seed + index, k1)
            offsets = np.r_[0, scene.rng.uniform(-MOST_OFF, MOST_OFF, views - 1)]
            folder = scratch / f"{seed} {index}"
            for view, offset in enumerate(offsets):
                poses = dict(enumerate(scene.film(view, np.arange(frames) - offset, noise)))
                rigs.write_deeplabcut(folder / f"in/cam{view + 1}.csv", poses, motion.NAMES)
            cells, found = calibrated(
                scene.rig, offsets, folder / "in", folder / "out", image_size=motion.SIZE
            )
            up = found and Similarity.between(found, scene.rig.cameras).rotation[2, 2]
            tilt = f"{np.rad2deg(np.arccos(up)):.2f}" if up else ""
            yield [*map(str, (seed, views, people, frames, noise, k1)), *cells, tilt]


def main() -> None:
    tables = {each.__name__: each for each in (shelf, given, synthetic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument(
        "paths",
        type=Path,
        nargs="*",
        help="Shelf's folder; or for `given`, a calibration and an input",
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cameras", type=int, default=5, help="how many of Shelf's, at random")
    parser.add_argument("--units", help="of the calibration, for `given`")
    parser.add_argument("--up", help="likewise")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        header, *rows = tables[args.table](Path(scratch), args)
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
