"""`rig predict` and `rig check` on Shelf's real 2D detections: accuracy, speed, memory, faults."""

import argparse
import contextlib
import io
import itertools
import json
import resource
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmpose_sfda.apis import rig_check, rig_predict
from mmpose_sfda.datasets.multiview.campus_shelf import read_actors
from mmpose_sfda.evaluation.poses3d import FOUND_WITHIN, PCP3D, mean_joint_errors
from mmpose_sfda.evaluation.tables import markdown_table
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.skeletons.convert import convert
from mmpose_sfda.skeletons.humans import SHELF14

FRAMES, VIEWS, CALIBRATION = range(300, 601), "01234", "calibration_shelf.json"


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


def accuracy(data: Path, scratch: Path) -> str:
    """The mean over every choice of 5, 4, 3 and 2 cameras."""
    truth, rows = read_actors(data / "actorsGT.mat", FRAMES), []
    for count in (5, 4, 3, 2):
        runs = []
        for views in itertools.combinations(VIEWS, count):
            cameras, out = {v: data / "openpose" / v for v in views}, scratch / "".join(views)
            quietly(rig_predict, data / CALIBRATION, None, out, cameras=cameras)
            runs.append(scores(out, truth))
        names = [name for name in runs[0] if not name.startswith("actor")]
        rows.append([str(count), *(f"{statistics.fmean(r[n] for r in runs):.2f}" for n in names)])
    return markdown_table(["Cameras", *names], rows)


def speed(data: Path, scratch: Path) -> str:
    """From the files to poses3d.json and TRC, for the frames once and ten times over."""
    rows = []
    for times in (1, 10):
        for view in VIEWS:
            (folder := scratch / f"in{times}" / view).mkdir(parents=True)
            for number, path in enumerate(sorted((data / "openpose" / view).iterdir()) * times):
                shutil.copyfile(path, folder / f"{number:06d}_keypoints.json")
        done = quietly(rig_predict, data / CALIBRATION, folder.parent, scratch / f"{times}", fps=25)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        rows.append(
            [
                str(done["frames"]),
                f"{done['frames'] / sum(done['seconds'].values()):.0f}",
                str(peak),
            ]
        )
    return markdown_table(["Frames", "Frames a second", "Peak memory (MB)"], rows)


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


def faults(data: Path, scratch: Path) -> str:
    """What `rig check` says of each planted fault."""
    poses = {
        view: [
            np.reshape([p["pose_keypoints_2d"] for p in read_json(path)["people"]], (-1, 25, 3))
            for path in sorted((data / "openpose" / view).iterdir())
        ]
        for view in VIEWS
    }
    rows = []
    for number, (name, kind, cameras, seen) in enumerate(
        planted(read_json(data / CALIBRATION), poses)
    ):
        write_json((folder := scratch / str(number)) / CALIBRATION, cameras)
        for view, frames in seen.items():
            (folder / view).mkdir()
            for frame, people in enumerate(frames):
                listed = [dict(pose_keypoints_2d=pose.ravel().tolist()) for pose in people]
                (folder / view / f"{frame}.json").write_text(json.dumps(dict(people=listed)))
        found = quietly(rig_check, folder / CALIBRATION, folder, scratch / f"out{number}")["faults"]
        right = [fault["kind"] for fault in found] == [kind] * bool(kind)
        rows.append([name, "yes" if right else "NO", " ".join(f["message"] for f in found)])
    return markdown_table(["Planted, in cameras", "Named", "Message"], rows)


def main() -> None:
    tables = {each.__name__: each for each in (accuracy, speed, faults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path, help=f"holds {CALIBRATION}, actorsGT.mat and openpose/")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(tables[args.table](args.data, Path(scratch)))


if __name__ == "__main__":
    main()
