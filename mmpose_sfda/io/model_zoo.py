"""OpenMMLab's released models by name, from the lists that MMPose and MMDetection ship."""

import difflib
from collections.abc import Iterator
from typing import Any

import yaml
from mmpose.registry import DATASETS

from mmpose_sfda.compat.shipped import files_of
from mmpose_sfda.errors import InputError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _entries(package: str, holding: str = "") -> Iterator[tuple[list[str], dict[str, Any]]]:
    """The names and entry of each model, in those of a package's lists that hold some text."""
    root = files_of(package)
    for name in yaml.load((root / "model-index.yml").read_bytes(), _LOADER)["Import"]:
        if (root / name).is_file() and holding in (
            text := (root / name).read_text("utf-8")
        ).lower():
            for entry in yaml.load(text, _LOADER).get("Models", ()):
                aliases = entry.get("Alias", [])
                names = [entry["Name"], *([aliases] if isinstance(aliases, str) else aliases)]
                yield [each.lower() for each in names], entry


def released_model(name: str, package: str = "mmpose") -> tuple[str, str]:
    """The config and the checkpoint's address of a model's name or alias, in any letter case.

    Example:
        >>> released_model("animal")[0]
        'mmpose::animal_2d_keypoint/rtmpose/ap10k/rtmpose-m_8xb64-210e_ap10k-256x256.py'
    """
    wanted = name.strip().lower()
    for names, entry in _entries(package, wanted):
        if wanted in names:
            weights = entry.get("Weights")
            if not (weights := weights[0] if isinstance(weights, list) else weights):
                raise InputError(f"No weights were released for {name}. Choose another model.")
            return f"{package}::{entry['Config'].removeprefix('configs/')}", weights
    known = [each for names, _ in _entries(package) for each in names]
    near = difflib.get_close_matches(wanted, known, 1)
    raise InputError(
        f"{name} is neither a folder with a model nor one of MMPose's. "
        + (f"Did you mean {near[0]}? " if near else "")
        + "Name a folder that `adapt` or `train` wrote, or human, body26, wholebody, hand, face, "
        "animal or rtmo."
    )


def usual_detector(dataset_type: str) -> tuple[tuple[str, str], list[int]] | None:
    """The detector that `MMPoseInferencer` gives a model of this data set, and its classes."""
    from mmpose.apis.inferencers.utils import default_det_models

    family = DATASETS.get(dataset_type).__module__.split("datasets.")[-1].split(".")[0]
    if not (entry := default_det_models.get(family)):
        return None
    model, weights = entry["model"], entry["weights"]
    return (model, weights) if weights else released_model(model, "mmdet"), list(entry["cat_ids"])
