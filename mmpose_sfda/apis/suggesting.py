"""The frames of a model's results that are most worth labelling."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict, cast

import cv2
import numpy as np
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from tqdm import tqdm

from mmpose_sfda.apis.inference import nothing_decodes
from mmpose_sfda.apis.isolation import isolated
from mmpose_sfda.errors import InputError
from mmpose_sfda.geometry.selection import covering, doubts, worst_of_each_part
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.footage import Clip, Footage
from mmpose_sfda.io.images import write_image
from mmpose_sfda.io.labels.suggestions import Suggestion, write_projects
from mmpose_sfda.io.poses2d.predicted import is_predicted
from mmpose_sfda.io.results import check_unused, mark_results, read_summary, write_summary
from mmpose_sfda.io.videos import describe
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.visualization.overlays import LIKELY, overlay_all, resized, sheet

MAX_COUNT = 1000
_CANDIDATES, _THUMBNAIL = 600, 12
_SHOWN, _COLUMNS, _HEIGHT = 20, 5, 240


class SuggestSummary(TypedDict):
    """What `suggest` returns, and writes to `summary.json`."""

    version: int
    keypoints: list[str]
    # The best first: its `image` in the project, its `file` and `frame`, and its `doubt` to 1.
    frames: list[dict[str, Any]]
    frames_in_results: int
    labels: str  # "model-labelled"
    projects: dict[str, str]  # the file that each tool opens
    skipped: dict[str, str]  # why each file was left out, by its path


@dataclass
class _Results:
    """The F frames of a folder of results, and its N poses in the order of those."""

    footage: Footage
    layout: Layout
    places: np.ndarray  # (F, 2) clip and frame number
    owners: np.ndarray  # (N,) each pose's row of `places`
    poses: np.ndarray  # (N, K, 3)
    doubt: np.ndarray  # (N,)

    def bodies(self, row: int) -> slice:
        return slice(*np.searchsorted(self.owners, [row, row + 1]))

    def pictures(self, rows: Any, title: str) -> Iterator[tuple[int, np.ndarray]]:
        wanted = {tuple(self.places[row].tolist()): int(row) for row in sorted(rows)}
        read = tqdm(self.footage.read(wanted), title, len(wanted), unit="frame", disable=None)
        return ((wanted[clip, frame], image) for clip, frame, image in read)


def _footage(summary: dict[str, Any], folder: Path) -> Footage:
    """Those of the results' files that are still there."""
    footage = Footage([], Path(summary["root"]))
    for name in [*summary["videos"], *summary["images"]]:
        if (path := footage.root / name).is_file():
            video = describe(path) if name in summary["videos"] else None
            if video and video.frames != summary["videos"][name]["frames"]:
                raise InputError(f"{path} has changed since {folder} was made. Predict again.")
            footage.clips.append(Clip(path, video, name))
        else:
            footage.skipped[str(path)] = (
                f"{path} is no longer there. Put it back, or predict again."
            )
    if not footage.clips:
        raise nothing_decodes(footage)
    return footage


def _read_results(path: str | Path) -> _Results:
    folder = Path(path).expanduser()
    folder = folder.parent if folder.name in ("predictions.json", "summary.json") else folder
    if not is_predicted(folder):
        raise InputError(f"{path} holds no poses. Name the --out folder of `predict` or `adapt`.")
    with parsing(folder, "the results of `predict` or `adapt`", "Predict again."):
        summary = read_summary(folder)
        footage = _footage(summary, folder)
        layout = Layout.listed(summary["keypoints"], summary["links"])
        clips = {clip.name: n for n, clip in enumerate(footage.clips)}
        found = [
            (clips[name], each.get("frame", 0), each.get("track_id", 0), pose)
            for each in read_json(folder / "predictions.json")
            if (name := each.get("video") or each["file_name"]) in clips
            for pose in [each.get("raw_keypoints", each["keypoints"])]  # jitter shows doubt
        ]
        if not found:
            raise InputError(f"{folder} has no pose in the files that are there. Predict again.")
        clip, frame, track, poses = map(np.array, zip(*sorted(found, key=lambda row: row[:3])))
        poses = np.nan_to_num(
            poses.astype(np.float32).reshape(len(found), len(layout.keypoints), 3)
        )
    places = np.concatenate(
        [np.c_[np.full(len(each.numbers), n), each.numbers] for n, each in enumerate(footage.clips)]
    )
    owners = np.searchsorted(places[:, 0] << 32 | places[:, 1], clip << 32 | frame)
    return _Results(
        footage, layout, places, owners, poses, doubts(poses, clip << 32 | track, frame)
    )


def _features(results: _Results, row: int, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape and the look of a frame's most doubtful body, or of a frame that has none."""
    own, side = results.bodies(row), _THUMBNAIL
    shape = np.zeros_like(results.poses[0, :, :2])
    if own.stop > own.start:
        xy = results.poses[own][results.doubt[own].argmax(), :, :2]
        middle, size = (xy.min(axis=0) + xy.max(axis=0)) / 2, np.ptp(xy, axis=0).max()
        size = np.clip(size, side, max(image.shape))
        shape = (xy - middle) / size
        image = cv2.getRectSubPix(image, (int(1.5 * size),) * 2, middle.tolist())
    look = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    return shape.ravel(), look.ravel().astype(np.float32)


def _choose(results: _Results, count: int) -> dict[int, float]:
    """The rows of the chosen frames, the best first, with their doubt."""
    doubt = np.zeros(len(results.places))
    np.maximum.at(doubt, results.owners, results.doubt)
    # Where the model found nobody, it may have missed somebody. Such frames look alike, so that
    # only a few are chosen.
    doubt[doubt == 0] = 0.75
    candidates = worst_of_each_part(doubt, max(_CANDIDATES, 2 * count))
    pictures = results.pictures(candidates, "Comparing frames")
    seen = {row: _features(results, row, image) for row, image in pictures}
    if not (rows := list(seen)):
        raise nothing_decodes(results.footage)
    features = [np.array(each) for each in zip(*seen.values())]
    return {rows[n]: float(doubt[rows[n]]) for n in covering(features, doubt[rows] ** 2, count)}


def _file_names(results: _Results, rows: list[int]) -> dict[int, str]:
    """Where each frame goes: as DeepLabCut names them, in a folder for each video or folder."""
    folders: dict[Path, str] = {}
    names: dict[int, str] = {}

    def unused(name: str, taken: Any, suffix: str = "") -> str:
        tried = (f"{name}_{n}{suffix}" if n > 1 else name + suffix for n in itertools.count(1))
        lower = {each.casefold() for each in taken}
        return next(each for each in tried if each.casefold() not in lower)

    def plain(name: str) -> str:
        return re.sub(r"[^\w-]", "_", name).lstrip("-") or "frames"

    for row in sorted(rows):
        clip, frame = results.footage.clips[results.places[row, 0]], results.places[row, 1]
        if (source := clip.path if clip.video else clip.path.parent) not in folders:
            folders[source] = unused(plain(source.stem), folders.values())
        stem = f"img{frame:0{len(str(clip.frames))}d}" if clip.video else plain(clip.path.stem)
        names[row] = unused(f"labeled-data/{folders[source]}/{stem}", names.values(), ".png")
    return names


@isolated()
def suggest(results: str | Path, out: str | Path, *, count: int = 20) -> SuggestSummary:
    """Write the frames most worth labelling into the new folder `out`, with the model's keypoints.

    They are frames where the model is in doubt, and that differ from each other. Correct them in
    DeepLabCut or SLEAP, and then give the folder to `train`.

    Args:
        results: The folder that `predict` or `adapt` wrote. Its footage must still be in place.
        count: How many frames, up to 1000.

    Returns:
        The contents of `summary.json`.

    Example:
        >>> suggest("poses", "to_label", count=20)["frames"][0]
        {'image': 'labeled-data/day1/img0412.png', 'file': 'day1.mp4', 'frame': 412, 'doubt': 0.97}
    """
    if not isinstance(count, Integral) or not 0 < count <= MAX_COUNT:
        raise InputError(f"--count must be a whole number from 1 to {MAX_COUNT}, not {count}.")
    check_unused(out)
    found = _read_results(results)
    chosen = _choose(found, count)
    names, metainfo = _file_names(found, list(chosen)), parse_pose_metainfo(found.layout.metainfo())
    folder, frames, tiles = mark_results(check_unused(out)), [], {}
    shown = list(chosen)[:_SHOWN]
    for row, image in found.pictures(chosen, "Writing frames"):
        poses = found.poses[found.bodies(row)].copy()
        if row in shown:
            tiles[row] = resized(overlay_all(image, poses, metainfo, height=2 * _HEIGHT), _HEIGHT)
        poses[poses[..., 2] < LIKELY, :2] = np.nan
        write_image(folder / names[row], image)
        likely = poses[np.isfinite(poses[..., 0]).any(axis=1)]
        frames.append(Suggestion(folder / names[row], image.shape[1::-1], likely))
    projects = write_projects(folder, frames, found.layout)
    strips = {
        f"Model-labelled frames from number {n * _COLUMNS + 1}": [tiles[row] for row in some]
        for n, some in enumerate(itertools.batched(shown, _COLUMNS, strict=False))
    }
    write_image(folder / "suggested.png", sheet(strips))

    def listed(row: int) -> dict[str, Any]:
        clip, frame = found.footage.clips[found.places[row, 0]], int(found.places[row, 1])
        place = dict(file=clip.name, frame=frame if clip.video else None)
        return dict(image=names[row], **place, doubt=round(chosen[row], 3))

    summary = dict(
        keypoints=list(found.layout.keypoints),
        frames=list(map(listed, chosen)),
        frames_in_results=len(found.places),
        labels="model-labelled",
        projects={tool: path.name for tool, path in projects.items()},
        skipped=found.footage.skipped,
    )
    return cast(SuggestSummary, write_summary(folder, summary))
