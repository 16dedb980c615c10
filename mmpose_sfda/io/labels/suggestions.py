"""Frames to label, as one folder that DeepLabCut and SLEAP both open."""

import csv
import importlib.util
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from mmpose_sfda.io.files import as_text, atomic, write_json, write_text
from mmpose_sfda.io.hdf5_writing import write_pandas_table, write_sleap_project
from mmpose_sfda.io.labels import deeplabcut
from mmpose_sfda.io.labels.base import LABEL_FORMATS, UNLABELLED, Labels, merged
from mmpose_sfda.io.labels.sleap import read_sleap
from mmpose_sfda.skeletons.layout import Layout

_SCORER = "model"
# What DeepLabCut's own new projects have, and its tools expect to find.
_SETTINGS = dict(
    date="Jan1",
    engine="pytorch",
    identity=False,
    start=0,
    stop=1,
    numframes2pick=20,
    skeleton_color="black",
    pcutoff=0.6,
    dotsize=6,
    alphavalue=0.7,
    colormap="rainbow",
    TrainingFraction=[0.95],
    iteration=0,
    default_net_type="resnet_50",
    default_augmenter="default",
    snapshotindex=-1,
    batch_size=8,
    cropping=False,
    corner2move2=[50, 50],
    move2corner=True,
)


class Suggestion(NamedTuple):
    """One frame, with a model's keypoints."""

    image: Path  # its copy, at labeled-data/<name>/<file> in the project
    size: tuple[int, int]
    poses: np.ndarray  # (P, K, 3) x, y and score. The x and y of an unlikely keypoint are NaN


def _has(*packages: str) -> bool:
    return all(map(importlib.util.find_spec, packages))


def _write_tables(frames: Sequence[Suggestion], header: dict[str, list[str]]) -> None:
    """The labels of one folder of frames."""
    folder, columns = frames[0].image.parent, list(itertools.product(*header.values()))
    rows = [frame.image.parts[-3:] for frame in frames]
    values = np.full((len(frames), len(columns)), np.nan)
    for row, frame in zip(values, frames):
        row[: frame.poses[..., :2].size] = frame.poses[..., :2].ravel()
    values, stem = values.round(2), folder / f"CollectedData_{_SCORER}"
    if _has("pandas", "tables"):
        import pandas as pd

        levels = pd.MultiIndex.from_tuples(columns, names=list(header))
        table = pd.DataFrame(values, pd.MultiIndex.from_tuples(rows), levels)
        write_pandas_table(stem.with_suffix(".h5"), table)
    with (
        atomic(stem.with_suffix(".csv")) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerows([level, "", "", *cells] for level, cells in zip(header, zip(*columns)))
        for row, numbers in zip(rows, values):
            # pandas would take an empty first row for a part of the header.
            empty = "NaN" if np.isnan(numbers).all() else ""
            writer.writerow([*row, *(empty if np.isnan(each) else each for each in numbers)])
    placed = {row[-1]: own[np.isfinite(own)].tolist() for row, own in zip(rows, values)}
    write_json(folder / deeplabcut.MODEL_LABELS, placed)


def _write_deeplabcut(folder: Path, frames: Sequence[Suggestion], layout: Layout) -> Path:
    names = list(map(as_text, layout.keypoints))
    individuals = [f"individual{n + 1}" for n in range(max(len(each.poses) for each in frames))]
    header = dict(scorer=[_SCORER], individuals=individuals, bodyparts=names, coords=["x", "y"])
    bodies: dict[str, Any] = dict(multianimalproject=len(individuals) > 1, bodyparts=names)
    if len(individuals) > 1:
        bodies |= dict(individuals=individuals, multianimalbodyparts=names, uniquebodyparts=[])
        bodies |= dict(bodyparts="MULTI!", default_track_method="ellipse")
    else:
        del header["individuals"]
    videos = {}
    for own, group in itertools.groupby(frames, lambda frame: frame.image.parent):
        _write_tables(some := list(group), header)
        # DeepLabCut finds a folder of labels by the name of a video, which need not exist.
        videos[f"videos/{own.name}.mp4"] = dict(crop="0, {}, 0, {}".format(*some[0].size))
    settings = dict(
        Task="suggested",
        scorer=_SCORER,
        project_path=str(folder.absolute()),
        video_sets=videos,
        **bodies,
        skeleton=[list(map(as_text, link)) for link in layout.links],
        **_SETTINGS,
    )
    write_text(folder / "config.yaml", yaml.safe_dump(settings, sort_keys=False))
    return folder / "config.yaml"


def _write_sleap(folder: Path, frames: Sequence[Suggestion], layout: Layout) -> Path:
    import sleap_io as sio

    skeleton = sio.Skeleton(list(layout.keypoints), list(layout.links))
    project = sio.Labels(skeletons=[skeleton])
    ordered = sorted(frames, key=lambda frame: frame.size)
    for _, group in itertools.groupby(ordered, lambda frame: frame.size):  # a video has one size
        some = list(group)
        video = sio.Video.from_filename([str(frame.image.absolute()) for frame in some])
        for number, frame in enumerate(some):
            instances = [
                sio.PredictedInstance.from_numpy(pose, skeleton, score=float(pose[:, 2].mean()))
                for pose in frame.poses
            ]
            project.append(sio.LabeledFrame(video, number, instances))
            project.suggestions.append(sio.SuggestionFrame(video, number))
    write_sleap_project(folder / "labels.slp", project)
    return folder / "labels.slp"


def write_projects(folder: Path, frames: Sequence[Suggestion], layout: Layout) -> dict[str, Path]:
    """Write the file that each labelling tool opens. SLEAP's needs sleap-io, or is left out."""
    frames = sorted(frames, key=lambda frame: frame.image)
    written = dict(DeepLabCut=_write_deeplabcut(folder, frames, layout))
    return written | (dict(SLEAP=_write_sleap(folder, frames, layout)) if _has("sleap_io") else {})


def _is_ours(path: Path) -> bool:
    folder = deeplabcut.project_folder(path)
    marked = any(folder.glob(f"labeled-data/*/{deeplabcut.MODEL_LABELS}"))
    return marked and (folder / "summary.json").is_file()


@LABEL_FORMATS.register("the folder of `mmpose-sfda suggest`", recognise=_is_ours)
def read_suggestions(path: Path) -> Labels:
    """The frames as either tool has saved them. A frame that both corrected is the later's."""
    folder = deeplabcut.project_folder(path)
    files = [*deeplabcut.tables_in(folder), *folder.glob("[!.]*.slp")]
    labels = merged(
        [
            (file, read_sleap(file) if file.suffix == ".slp" else deeplabcut.read_table(file))
            for file in sorted(files, key=lambda file: file.stat().st_mtime)
        ]
    )
    labels.left_out.clear()  # each frame is in the files of both tools, and counts once
    frames = len([*folder.glob("labeled-data/*/*.png")])
    labels.left_out[UNLABELLED] = max(0, frames - len(labels.frames))
    return deeplabcut.with_skeleton(labels, folder / "config.yaml")
