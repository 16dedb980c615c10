"""Labelled frames, from the files of any tool in the table `LABEL_FORMATS`."""

import os
from collections.abc import Sequence
from pathlib import Path

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import check_readable
from mmpose_sfda.io.labels import coco, deeplabcut, sleap, suggestions
from mmpose_sfda.io.labels.base import LABEL_FORMATS, LabelledFrame, Labels, merged

__all__ = [
    "LABEL_FORMATS",
    "LabelledFrame",
    "Labels",
    "coco",
    "deeplabcut",
    "read_labels",
    "sleap",
    "suggestions",
]


def _read(path: Path) -> Labels:
    if not path.is_dir():
        check_readable(path)
    config = deeplabcut.project_folder(path) / "config.yaml"
    if os.path.isfile(config) and not LABEL_FORMATS.match(path):
        raise InputError(
            f"The project {path} has no labels yet: no labeled-data/*/CollectedData_*.csv or .h5. "
            "Label some frames, and save them."
        )
    return LABEL_FORMATS.find(path).read(path)


def read_labels(paths: Sequence[str | Path]) -> Labels:
    """The labelled frames in some files and projects, with every keypoint that any of them has.

    Frames that a model labelled and nobody corrected are left out, unless there are no others.

    Example:
        >>> labels = read_labels(["openfield/config.yaml", "more.slp"])
        >>> labels.layout.keypoints, labels.frames[0].poses.shape
        (('snout', 'leftear', 'rightear', 'tailbase'), (1, 4, 3))
    """
    if not (files := [Path(os.path.abspath(Path(path).expanduser())) for path in paths]):
        raise InputError(f"Name some labels: {LABEL_FORMATS}.")
    labels = merged([(file, _read(file)) for file in files])
    if not labels.frames:
        raise InputError(
            f"No keypoint is labelled in {' or '.join(map(str, files))}. Label some frames first."
        )
    if not (placed := [frame for frame in labels.frames if not frame.by_model]):
        labels.notes.append("every frame is model-labelled, so errors are against that model")
    elif count := len(labels.frames) - len(placed):
        labels.frames = placed
        labels.left_out["model-labelled and not corrected"] += count
    return labels
