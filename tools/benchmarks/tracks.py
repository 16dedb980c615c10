"""`predict` on real video: steadiness, following, cuts, a detector's key frames, and identities."""

import argparse
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from mmpose_sfda.adaptation.detector import Detector
from mmpose_sfda.apis import predict, rig_predict, train
from mmpose_sfda.apis.scripts import as_command
from mmpose_sfda.geometry.appearance import find_cuts, scene_change, thumbnail
from mmpose_sfda.geometry.tracking import Tracker, body_sizes, matches, mean_distances
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.io.files import read_json, write_json
from mmpose_sfda.io.labels import read_labels
from mmpose_sfda.io.labels.base import PRESENT
from mmpose_sfda.io.poses3d import written_frames
from mmpose_sfda.io.results import read_summary
from mmpose_sfda.io.videos import describe, read_frames
from mmpose_sfda.visualization.tables import markdown_table

type Rows = list[dict[str, Any]]
type Truth = list[tuple[str, int, list[int], np.ndarray]]  # video, frame, ids and (N, K, 2) poses
_LIMBS, _MISSING, _EVERY_NTH_CLIP = 12, np.nan, 7
_SWITCHES = ["Results", "Ids", "Sightings matched", "Switches", "To another body's id"]
_SAME_BODY = 0.25  # of its size: how near a pose must lie to a body's, to be that body's


def once(command: Callable[..., Any], out: Path, **options: Any) -> Path:
    """Run a command, unless its results are there."""
    if not (out / "summary.json").exists():
        command(out=out, **options)
    return out


def source_model(data: Path) -> dict[str, Path]:
    """As arguments of `predict`."""
    return dict(
        config=data / "source_model/config.py", checkpoint=data / "source_model_2/model.pth"
    )


def by_frame(path: Path) -> dict[tuple[str, int], Rows]:
    """The rows of a results file, by video and frame."""
    found = defaultdict(list)
    for row in read_json(path):
        found[row["video"], row["frame"]].append(row)
    return found


def xy_of(rows: Rows, key: str = "keypoints") -> np.ndarray:
    """(N, K, 2)"""
    return np.array([np.reshape(row[key], (-1, 3))[:, :2] for row in rows])


def accuracy(labels: Rows, folder: Path, key: str) -> list[str]:
    """PCK@0.05, and acceleration error in % of the crop's side. A missing pose is wrong.

    Of several poses in a frame, the one whose box has its middle nearest the label's is scored.
    """
    found, hits, bends = by_frame(folder / "predictions.json"), [], []
    for _, group in itertools.groupby(labels, lambda row: row["video"]):
        errors, sides = [], []
        for label in group:
            rows = found[label["video"], label["frame"]]
            boxes = np.reshape([row["bbox"] for row in rows], (-1, 4)) - label["bbox"]
            best = np.linalg.norm(boxes[:, :2] + boxes[:, 2:] / 2, axis=1).argsort()[:1]
            pose = xy_of([rows[best[0]]], key)[0] if rows else _MISSING
            errors.append((pose - xy_of([label])[0])[:_LIMBS])
            sides.append([1.25 * max(label["bbox"][2:])])
        hits.append(np.linalg.norm(errors, axis=-1) < 0.05 * np.array(sides))
        bends.append(np.linalg.norm(np.diff(errors, 2, axis=0), axis=-1) / sides[1:-1])
    figures = np.concatenate(hits).mean(), np.nanmean(np.concatenate(bends))
    return [f"{100 * each:.2f}" for each in figures]


def steadiness(args: argparse.Namespace) -> str:
    """J-HMDB, with the true boxes and from each clip's first box alone."""
    data, rows = args.data / "jhmdb", []
    labels, first = read_json(data / "labels.json"), dict[str, Any]()
    for box in read_json(data / "boxes.json"):
        first.setdefault(box["video"], box)
    write_json(args.out / "first.json", list(first.values()))
    models = {"source": source_model(args.data)} | {m.name: dict(model=m) for m in args.models}
    ways = dict(
        true=dict(boxes=data / "boxes.json"), follow=dict(first_box=args.out / "first.json")
    )
    for (name, model), (way, boxes) in itertools.product(models.items(), ways.items()):
        out = once(predict, args.out / f"{name}_{way}", inputs=data / "videos", **model, **boxes)
        figures = accuracy(labels, out, "raw_keypoints") + accuracy(labels, out, "keypoints")
        rows.append([name, way, str(len(labels) - read_summary(out)["instances"]), *figures])
    header = ["Model", "Boxes", "Frames missed", "Raw PCK", "Raw acceleration", "PCK"]
    return markdown_table([*header, "Acceleration"], rows)


def cuts(args: argparse.Namespace) -> str:
    """J-HMDB's clips, end to end. Neighbours are often of one film, and even of one scene."""
    small, joins = list[np.ndarray](), set()
    for path in sorted((args.data / "jhmdb/videos").iterdir()):
        joins.add(len(small))
        small += map(thumbnail, read_frames(path, describe(path).numbers))
    changes = np.array([scene_change(*pair) for pair in itertools.pairwise(small)])
    found = set(find_cuts(np.arange(len(small)), changes).tolist())
    counts = len(small), len(joins) - 1, len(found & joins), len(found - joins)
    return markdown_table(["Frames", "Joins", "Found", "Found elsewhere"], [[*map(str, counts)]])


def key_frames(args: argparse.Namespace) -> str:
    """A real detector on every frame, and on key frames, of every seventh J-HMDB clip."""
    clips, rows = sorted((args.data / "jhmdb/videos").iterdir())[::_EVERY_NTH_CLIP], []
    names = {clip.name for clip in clips}
    labels = [row for row in read_json(args.data / "jhmdb/labels.json") if row["video"] in names]
    for name, stride in (("every frame", 1), ("default", None)):
        out = args.out / f"detector_{name.replace(' ', '_')}"
        options = dict(inputs=clips, detector=args.detector, detect_every=stride)
        counting = mock.patch.object(
            Detector, "__call__", autospec=True, side_effect=Detector.__call__
        )
        with counting as calls, mock.patch.dict("os.environ", XDG_CACHE_HOME=f"{out}_cache"):
            once(predict, out, **source_model(args.data), **options)
        if calls.call_count:
            write_json(out / "calls.json", calls.call_count)
        figures = accuracy(labels, out, "raw_keypoints") + accuracy(labels, out, "keypoints")
        rows.append([name, str(read_json(out / "calls.json")), *figures])
    header = ["Detector on", "Calls", "Raw PCK", "Raw acceleration", "PCK", "Acceleration"]
    return markdown_table(header, rows)


def nearest_ids(found: dict[tuple[str, int], Rows]) -> None:
    """Give each row the id `nearest` that matching with the last pose alone would, for contrast."""
    trackers: dict[str, Tracker] = defaultdict(lambda: Tracker(60))
    for (video, frame), rows in found.items():
        corners = np.cumsum(np.reshape([row["bbox"] for row in rows], (-1, 2, 2)), axis=1)
        points = np.concatenate([xy_of(rows, "raw_keypoints"), corners], axis=1)
        for row, body in zip(rows, trackers[video](frame, points)):
            row["nearest"] = body


def switches(folder: Path, truth: Truth, key: str = "track_id") -> list[str]:
    """CLEAR MOT's count of a body's changes of id, and how many went to another body's id.

    As there, a body keeps its last id while that still fits it.
    """
    found, last, owners = by_frame(folder / "predictions.json"), dict[Any, int](), dict[Any, int]()
    nearest_ids(found)
    changes = exchanges = matched = 0
    for video, frame, bodies, poses in truth:
        if not (own := found.get((video, frame))):
            continue
        far = mean_distances(poses, xy_of(own, "raw_keypoints")) / body_sizes(poses)[:, None]
        ids = [row[key] for row in own]
        same = np.equal.outer([last.get((video, body), -1) for body in bodies], ids)
        for n, m in matches(far - same, far < _SAME_BODY).items():
            changed = last.get((video, bodies[n]), ids[m]) != ids[m]
            exchanges += changed and owners.get((video, ids[m]), bodies[n]) != bodies[n]
            owners.setdefault((video, ids[m]), bodies[n])
            last[video, bodies[n]], changes, matched = ids[m], changes + changed, matched + 1
    total = sum(len(bodies) for _, _, bodies, _ in truth)
    return [folder.name, key, f"{matched} of {total}", str(changes), str(exchanges)]


def hands(args: argparse.Namespace) -> str:
    """A model of `train` follows both hands. The labelled frames say which is which."""
    model = once(train, args.out / "hand_model", labels=args.hands, iters=args.iters, hold_out=0)
    videos = sorted((args.hands / "videos").glob("*.mp4"))
    out, truth = once(predict, args.out / "hands", model=model, inputs=videos, video=True), []
    for frame in read_labels([args.hands]).frames:
        poses = np.where(frame.poses[..., 2:] == PRESENT, frame.poses[..., :2], np.nan)
        if (video := f"{frame.path.parent.name}.mp4") in {v.name for v in videos} and len(
            poses
        ) == 2:
            truth.append((video, int(re.sub(r"\D", "", frame.path.stem)), [0, 1], poses))
    return markdown_table(_SWITCHES, [switches(out, sorted(truth, key=lambda row: row[:2]))])


def pose2sim(args: argparse.Namespace) -> str:
    """It has no labels. The rig's 3D bodies, which know nothing of the 2D ids, stand in."""
    data = args.data / "pose2sim"
    given = dict(source_model(args.data), inputs=data / "videos", video=True)
    out = once(predict, args.out / "pose2sim", **given, detector=args.detector)
    sure = once(predict, args.out / "pose2sim_sure", **given, detector=args.detector, min_score=0.7)
    followed = once(
        predict, args.out / "pose2sim_follow", **given, first_box=sure / "predictions.json"
    )
    bodies = once(
        rig_predict, args.out / "pose2sim_3d", calibration=data / "calibration.toml", source=out
    )
    rig, truth = read_calibration(data / "calibration.toml").rig, []
    frames, weights = list(written_frames(bodies / "poses3d.json")), Counter[int]()
    for frame in frames:
        weights.update(dict(zip(frame.ids, frame.scores.sum(axis=1).tolist())))
    people = [body for body, _ in weights.most_common(3)]  # two on the treadmill, and an onlooker
    for frame in frames:
        rows = np.flatnonzero(np.isin(frame.ids, people))
        frame = frame._replace(ids=[frame.ids[row] for row in rows], joints=frame.joints[rows])
        views = rig.project(torch.tensor(frame.joints).reshape(-1, 3))[0].numpy()
        for video, points in zip(read_summary(out)["videos"], views):
            poses = points.reshape(*frame.joints.shape[:2], 2)
            truth.append(
                (
                    video,
                    frame.number,
                    frame.ids,
                    np.where(np.isnan(frame.joints[..., :2]), np.nan, poses),
                )
            )
    rows = [switches(each, truth, key) for each in (out, sure) for key in ("track_id", "nearest")]
    return markdown_table(_SWITCHES, [*rows, switches(followed, truth)])


def main() -> None:
    parts = {each.__name__: each for each in (steadiness, cuts, key_frames, hands, pose2sim)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=parts)
    add("data", type=Path, help="holds both source models, jhmdb/ and pose2sim/")
    add("--out", type=Path, default=Path("work_dirs/tracks"))
    add("--models", nargs="+", type=Path, default=[], help="for steadiness: more, by their folders")
    add("--detector", nargs=2, metavar=("CONFIG", "CHECKPOINT"), help="for key_frames and pose2sim")
    add("--hands", type=Path, help="for hands: the DeepLabCut project")
    add("--iters", type=int, default=600, help="for hands: the steps of training")
    with as_command():
        args = parser.parse_args()
        print(parts[args.part](args))


if __name__ == "__main__":
    main()
