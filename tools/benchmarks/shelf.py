"""The rig commands on Shelf's real 2D detections: accuracy, false bodies and named faults."""

import argparse
import contextlib
import io
import itertools
import json
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmpose_sfda.apis import rig_check, rig_predict, rig_train
from mmpose_sfda.geometry.tracking import matches, mean_distances
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.poses3d import written_frames
from mmpose_sfda.papers.voxelpose_da.datasets.campus_shelf import read_actors
from mmpose_sfda.rig.metrics import FOUND_WITHIN, PCP3D, mean_joint_errors
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import SHELF14
from mmpose_sfda.visualization.tables import markdown_table

FRAMES, VIEWS, CALIBRATION = range(300, 601), "01234", "calibration_shelf.json"
SIZE = (1032, 776)
WAYS: dict[str, dict[str, Any]] = {
    "default": {},
    "per-frame": dict(per_frame=True),
    "smooth": dict(smooth=2),
}


def quietly(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The result of a function that prints."""
    with contextlib.redirect_stdout(io.StringIO()):
        return function(*arguments, **options)


def scores(folder: Path, truth: np.ndarray) -> dict[str, float]:
    """Shelf's figures for the poses3d.json in `folder`."""
    poses, results, switches = read_json(folder / "poses3d.json"), [], 0
    last: dict[int, int] = {}
    for frame, labels in zip(poses["frames"], truth, strict=True):
        xyz = np.array([each["xyz"] for each in frame["people"]], float)
        xyz = xyz.reshape(-1, len(poses["keypoints"]), 3)
        joints = convert(torch.tensor(xyz), poses["keypoints"], SHELF14.keypoints, "shelf")
        # The metric needs every joint, so an unseen one is put at the body's centre.
        filled = joints.where(joints.isfinite(), joints.nanmean(1, True)).nan_to_num().numpy()
        results.append((filled, np.ones(len(filled)), labels))
        for actor, errors in enumerate(mean_joint_errors(filled, labels).T):
            if errors.min(initial=np.inf) < FOUND_WITHIN:
                person = frame["people"][errors.argmin()]["id"]
                switches += last.get(actor, person) != person
                last[actor] = person
    return dict(quietly(PCP3D().compute_metrics, results), id_switches=switches)


def _inputs(data: Path, views: Iterable[str]) -> dict[str, Any]:
    """The cameras are declared to be in step, since calibration.py measures synchronisation."""
    cameras = {view: data / "openpose" / view for view in views}
    given: dict[str, Any] = dict(
        calibration=data / CALIBRATION, source=None, cameras=cameras, image_size=SIZE
    )
    return given | dict(offsets=dict.fromkeys(cameras, 0))


def _table(first: list[str], runs: dict[Any, list[dict[str, float]]]) -> str:
    names = [name for name in next(iter(runs.values()))[0] if not name.startswith("actor")]
    rows = [
        [*key, *(f"{statistics.fmean(run[name] for run in own):.2f}" for name in names)]
        for key, own in runs.items()
    ]
    return markdown_table([*first, *names], rows)


def accuracy(data: Path, scratch: Path, args: argparse.Namespace) -> str:
    """The mean over every choice of so many cameras. Each choice trains on its own views alone."""
    truth, runs = read_actors(data / "actorsGT.mat", FRAMES), defaultdict(list)
    for count in args.cameras:
        for views in itertools.combinations(VIEWS, count):
            given, folder = _inputs(data, views), scratch / "".join(views)
            models = {"geometry": None} | {f"model {n}": folder / f"model{n}" for n in args.seeds}
            for seed, model in zip(args.seeds, list(models.values())[1:]):
                quietly(rig_train, **given, out=model, minutes=args.minutes, seed=seed)
            models |= {"given": args.model} if args.model else {}
            for (name, model), way in itertools.product(models.items(), args.ways):
                out = folder / f"{name} {way}"
                quietly(rig_predict, **given, out=out, model=model, **WAYS[way])
                runs[str(count), name, way].append(scores(out, truth))
    return _table(["Cameras", "By", "Way"], runs)


def unseen(data: Path, scratch: Path, args: argparse.Namespace) -> str:
    """Each half of the frames, by a model that was trained on the other half."""
    truth, runs = read_actors(data / "actorsGT.mat", FRAMES), defaultdict(list)
    models: list[Path] = []
    for half in (slice(150, None), slice(150)):
        copy = _copied(data, scratch / str(len(models)), lambda files, half=half: files[half])
        models.append(copy / "model")
        quietly(rig_train, **_inputs(copy, VIEWS), out=models[-1], minutes=args.minutes)
    for count in args.cameras:
        for views in itertools.combinations(VIEWS, count):
            outs = [model.with_name("".join(views)) for model in models]
            for model, out in zip(models, outs):
                quietly(rig_predict, **_inputs(data, views), out=out, model=model)
            first, second = (read_json(out / "poses3d.json") for out in outs)
            first["frames"][150:] = second["frames"][150:]
            write_json(outs[0] / "poses3d.json", first)
            runs[str(count),].append(scores(outs[0], truth))
    return _table(["Cameras"], runs)


def _copied(data: Path, folder: Path, choose: Callable[..., list[Path]]) -> Path:
    """`folder`, with the calibration and those of each camera's frames that `choose` gives."""
    for view in VIEWS:
        (own := folder / "openpose" / view).mkdir(parents=True)
        for number, path in enumerate(choose(sorted((data / "openpose" / view).iterdir()))):
            shutil.copyfile(path, own / f"{number:06d}_keypoints.json")
    shutil.copyfile(data / CALIBRATION, folder / CALIBRATION)
    return folder


def _detections(data: Path) -> dict[str, list[np.ndarray]]:
    """Each camera's (P, 25, 3) poses in each frame."""
    return {
        view: [
            np.reshape([p["pose_keypoints_2d"] for p in read_json(path)["people"]], (-1, 25, 3))
            for path in sorted((data / "openpose" / view).iterdir())
        ]
        for view in VIEWS
    }


def _written(folder: Path, cameras: dict[str, Any], poses: dict[str, list]) -> Path:
    """`folder`, with a calibration and detections laid out as Shelf's."""
    write_json(folder / CALIBRATION, cameras)
    for view, frames in poses.items():
        (own := folder / "openpose" / view).mkdir(parents=True)
        for frame, people in enumerate(frames):
            listed = [dict(pose_keypoints_2d=pose.ravel().tolist()) for pose in people]
            (own / f"{frame}.json").write_text(json.dumps(dict(people=listed)))
    return folder


def with_false_poses(
    frames: list[np.ndarray], count: int, moved: bool, rng: np.random.Generator
) -> list[np.ndarray]:
    """One camera's frames, each with `count` poses more, drawn from all those with 12 keypoints.

    Args:
        moved: Whether each goes to a random place in the image, or stays where it was.
    """
    pool = np.concatenate(frames)
    false = rng.choice(pool[(pool[..., 2] > 0).sum(axis=1) >= 12], (len(frames), count))
    if moved:
        found = false[..., 2:] > 0
        centres = (false[..., :2] * found).sum(2, keepdims=True) / found.sum(2, keepdims=True)
        false[..., :2] += found * (rng.uniform(0, SIZE, centres.shape) - centres)
    return [np.concatenate(both) for both in zip(frames, false)]


def false_bodies(data: Path, scratch: Path, args: argparse.Namespace) -> str:
    """The bodies that are left over, once all are paired with those of the unspoilt five views.

    Shelf's labels leave many people out, so they cannot say which body is false.
    """

    def predicted(inputs: Path, views: Iterable[str]) -> Path:
        out = Path(tempfile.mkdtemp(dir=scratch))
        quietly(rig_predict, **_inputs(inputs, views), out=out, model=args.model)
        return out

    truth, runs = read_actors(data / "actorsGT.mat", FRAMES), defaultdict(list)
    real = list(written_frames(predicted(data, VIEWS) / "poses3d.json"))
    cameras, poses = read_json(data / CALIBRATION), _detections(data)
    for kind, added, seed in itertools.product(args.kinds, args.added, args.seeds):
        rng = np.random.default_rng(seed)
        spoilt = {v: with_false_poses(poses[v], added, kind == "moved", rng) for v in VIEWS}
        inputs = _written(scratch / f"{kind} {added} {seed}", cameras, spoilt)
        for count in args.cameras:
            for views in itertools.combinations(VIEWS, count):
                out, false = predicted(inputs, views), 0
                for found, known in zip(written_frames(out / "poses3d.json"), real, strict=True):
                    apart = mean_distances(found.joints, known.joints)
                    false += len(apart) - len(matches(apart, apart < FOUND_WITHIN))
                figures = scores(out, truth)
                runs[kind, str(added), str(count)].append(
                    dict(false_bodies_in_100_frames=100 * false / len(real))
                    | {name: figures[name] for name in ("PCP3D", "id_switches")}
                )
    return _table(["False poses", "In each view", "Cameras"], runs)


def planted(cameras: dict[str, Any], poses: dict[str, list]) -> Iterator[tuple[str, str, Any, Any]]:
    """Each fault's name and kind, with the calibration and the detections that have it."""

    def changed(views: str, change: Callable[[np.ndarray, np.ndarray], tuple]) -> dict[str, Any]:
        pairs = {v: change(np.array(cameras[v]["R"]), np.array(cameras[v]["T"])) for v in views}
        return cameras | {
            v: dict(cameras[v], R=r.tolist(), T=t.tolist()) for v, (r, t) in pairs.items()
        }

    def moved(views: str, change: Callable[[np.ndarray, np.ndarray], tuple]) -> dict[str, list]:
        def move(pose: np.ndarray) -> np.ndarray:
            return np.stack([*change(pose[..., 0], pose[..., 1]), pose[..., 2]], axis=-1)

        return poses | {view: [move(frame) for frame in poses[view]] for view in views}

    yield "none", "", cameras, poses
    yield "metres for millimetres", "unit", changed(VIEWS, lambda r, t: (r, t / 1000)), poses
    yield "centimetres for millimetres", "unit", changed(VIEWS, lambda r, t: (r, t / 10)), poses
    for views in (VIEWS, "1"):
        yield f"inverted: {views}", "inverted", changed(views, lambda r, t: (r.T, -r @ t)), poses
        yield (
            f"translation for position: {views}",
            "inverted",
            changed(views, lambda r, t: (r, -r @ t)),
            poses,
        )
    for a, b in ("01", "24"):
        yield f"swapped: {a}{b}", "swapped", cameras, poses | {a: poses[b], b: poses[a]}
    for views in (VIEWS, "3"):
        yield f"turned 90°: {views}", "rotated", cameras, moved(views, lambda x, y: (775 - y, x))
        yield (
            f"half the size: {views}",
            "resized",
            cameras,
            moved(views, lambda x, y: (x / 2, y / 2)),
        )
    yield "turned 180°: 0", "rotated", cameras, moved("0", lambda x, y: (1031 - x, 775 - y))
    yield (
        "1.25 times the size: 2",
        "resized",
        cameras,
        moved("2", lambda x, y: (x * 1.25, y * 1.25)),
    )
    for view, late in (("0", 3), ("4", 10), ("2", 40)):
        delayed = poses[view][:1] * late + poses[view][:-late]
        yield f"{late} frames late: {view}", "offset", cameras, poses | {view: delayed}


def faults(data: Path, scratch: Path, _: argparse.Namespace) -> str:
    """What `rig check` says of each planted fault."""
    poses, rows = _detections(data), []
    for number, (name, kind, cameras, seen) in enumerate(
        planted(read_json(data / CALIBRATION), poses)
    ):
        folder = _written(scratch / str(number), cameras, seen) / "openpose"
        found = quietly(rig_check, folder.parent / CALIBRATION, folder, folder.parent / "out")[
            "faults"
        ]
        right = [fault["kind"] for fault in found] == [kind] * bool(kind)
        rows.append([name, "yes" if right else "NO", " ".join(f["message"] for f in found)])
    return markdown_table(["Planted, in cameras", "Named", "Message"], rows)


def main() -> None:
    tables = {each.__name__: each for each in (accuracy, unseen, false_bodies, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path, help=f"holds {CALIBRATION}, actorsGT.mat and openpose/")
    parser.add_argument("--cameras", type=int, nargs="+", default=[5, 4, 3, 2], help="how many")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="none: geometry alone")
    parser.add_argument("--minutes", type=float, help="of each `rig train` (default: its own)")
    parser.add_argument("--ways", choices=WAYS, nargs="+", default=["default"], help="to predict")
    parser.add_argument("--model", type=Path, help="a finished run to predict with")
    parser.add_argument("--added", type=int, nargs="+", default=[2], help="false poses in a view")
    kinds = ["moved", "in-place"]
    parser.add_argument("--kinds", choices=kinds, nargs="+", default=kinds, help="of false poses")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(tables[args.table](args.data, Path(scratch), args))


if __name__ == "__main__":
    main()
