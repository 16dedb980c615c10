"""The labels of DeepLabCut, and of Lightning Pose, which keeps them in the same tables."""

import importlib.util
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.footage import IMAGE_SUFFIXES, natural_order
from mmpose_sfda.io.labels.base import (
    ABSENT,
    EXPORT_AGAIN,
    LABEL_FORMATS,
    PRESENT,
    UNKNOWN,
    LabelledFrame,
    Labels,
    locate,
    merged,
    poses_of,
)
from mmpose_sfda.io.poses2d.deeplabcut import csv_table, h5_table
from mmpose_sfda.skeletons.layout import Layout

MODEL_LABELS = "model_labels.json"  # beside the frames of `suggest`: where the model put things
_COLLECTED = re.compile(r"(?i)CollectedData.*\.(csv|h5)")
_SAVED_TOGETHER = 2.0  # seconds
_MAX_CONFIG_BYTES = 1 << 24


def _model_labels(folder: Path) -> dict[str, np.ndarray]:
    if not os.path.isfile(path := folder / MODEL_LABELS):
        return {}
    with parsing(path, "each image's numbers, as `suggest` wrote them", "Remove it."):
        return {name: np.array(numbers, float).ravel() for name, numbers in read_json(path).items()}


def _is_uncorrected(frame: LabelledFrame, placed: dict[str, np.ndarray]) -> bool:
    """Whether every keypoint is where the model put it. A spreadsheet may have rounded them."""
    now, then = frame.poses[frame.poses[..., 2] == PRESENT, :2].ravel(), placed.get(frame.path.name)
    return then is not None and len(now) == len(then) and bool((abs(now - then) < 0.06).all())


@LABEL_FORMATS.register("DeepLabCut's or Lightning Pose's table", ".csv", ".tsv", ".h5", ".hdf5")
def read_table(path: Path) -> Labels:
    """A table with a row for each image. An empty cell is an absent keypoint."""
    read = h5_table if path.suffix.lower() in (".h5", ".hdf5") else csv_table
    table = read(path, EXPORT_AGAIN)
    poses = poses_of(table.cells[..., :2])
    if "visible" in table.coords:  # 0 is not labelled, and 1 is hidden
        visible = table.cells[..., 3]
        poses[..., 2] = np.select([visible == 0, visible == 1], [UNKNOWN, ABSENT], poses[..., 2])
    filled = (poses[..., 2] == PRESENT).any(axis=(1, 2))
    rows = [row for row, used in zip(table.rows, filled) if used]
    if odd := [row for row in rows if Path(row).suffix.lower() not in IMAGE_SUFFIXES]:
        raise InputError(
            f"{path} has a row labelled {odd[0][:40]!r}, which is no image. Name a table of "
            "labels, such as CollectedData_NAME.csv, whose rows begin with an image's path."
        )
    # A body part that was added to the project later is empty in the older tables.
    poses[:, :, (poses[..., 2] != PRESENT).all(axis=(0, 1)), 2] = UNKNOWN
    by_model = "likelihood" in table.coords and not _COLLECTED.match(path.name)
    images = locate(table.rows, path)
    frames = [LabelledFrame(images[row], own) for row, own in zip(table.rows, poses)]
    placed = {folder: _model_labels(folder) for folder in {f.path.parent for f in frames}}
    frames = [
        replace(frame, by_model=by_model or _is_uncorrected(frame, placed[frame.path.parent]))
        for frame in frames
    ]
    return Labels(Layout.listed(table.names), frames, notes=[table.note] if table.note else [])


def tables_in(folder: Path) -> list[Path]:
    """The tables of labels in a project, in its `labeled-data`, or in one folder of that.

    Of a CSV file and its H5 twin this takes the first, unless the second was saved later.
    """
    inside = [*folder.glob("labeled-data/*/", case_sensitive=False)]
    inside += folder.glob("*/") if folder.name.lower() == "labeled-data" else []
    # DeepLabCut 2.2 cut copies of the labelled frames into these, which would leak into a test.
    copies = {each.with_name(f"{each.name}_cropped") for each in inside}
    twins: dict[Path, list[Path]] = {}
    for each in (folder, *(each for each in inside if each not in copies)):
        for path in each.iterdir():
            if _COLLECTED.fullmatch(path.name):
                twins.setdefault(path.with_suffix(""), []).append(path)

    def rank(path: Path) -> float:
        if path.suffix.lower() == ".csv":
            return path.stat().st_mtime + _SAVED_TOGETHER
        return path.stat().st_mtime if importlib.util.find_spec("h5py") else -np.inf

    return sorted((max(paths, key=rank) for paths in twins.values()), key=natural_order)


def with_skeleton(labels: Labels, config: Path) -> Labels:
    """With the `skeleton` of a project's config, less links to body parts that it has no more."""
    if not config.is_file() or config.stat().st_size > _MAX_CONFIG_BYTES:
        return labels
    with parsing(config, "a DeepLabCut project's settings", "Correct it."):
        settings = yaml.load(config.read_bytes(), yaml.BaseLoader)  # text alone, and no objects
    listed = settings.get("skeleton") if isinstance(settings, dict) else None
    pairs = [each for each in listed or () if isinstance(each, list) and len(each) == 2]
    names = labels.layout.keypoints
    links = tuple((a, b) for a, b in pairs if a in names and b in names)
    return replace(labels, layout=replace(labels.layout, links=links))


def project_folder(path: Path) -> Path:
    """The folder of a project that is named by its config, or by that folder."""
    return path.parent if path.suffix.lower() in (".yaml", ".yml") and path.is_file() else path


def _is_project(path: Path) -> bool:
    return project_folder(path).is_dir() and bool(tables_in(project_folder(path)))


@LABEL_FORMATS.register("a DeepLabCut or Lightning Pose project", recognise=_is_project)
def read_project(path: Path) -> Labels:
    """Every `CollectedData` table of a project, with the skeleton in its config."""
    labels = merged([(table, read_table(table)) for table in tables_in(project_folder(path))])
    return with_skeleton(labels, path if path.is_file() else path / "config.yaml")
