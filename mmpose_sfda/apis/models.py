"""From a model's name, its folder or its two files, to the model and its usual source of boxes."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from mmpose_sfda.adaptation.bottom_up.predictor import BottomUpPredictor, is_bottom_up
from mmpose_sfda.adaptation.predictor import Predictor
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.model_zoo import released_model, usual_detector
from mmpose_sfda.io.plain_configs import check_plain
from mmpose_sfda.io.results import read_summary
from mmpose_sfda.io.source_config import read_config, read_source_config

_ADAPTED, _TRAINED = "adapted.pth", "model.pth"

type Model = Predictor | BottomUpPredictor


class ModelChoice(NamedTuple):
    """A model's files, and how its boxes are found unless the user says."""

    config: str | Path
    checkpoint: str | Path
    usual_boxes: dict[str, Any] | None = None  # see `BoxOptions.default_to`

    def load(self) -> Model:
        """The model. Weights that are named by their address are downloaded, once."""
        kind = BottomUpPredictor if is_bottom_up(read_config(self.config)) else Predictor
        return kind(self.config, self.checkpoint)


def _in_folder(folder: Path) -> ModelChoice:
    weights = [folder / name for name in (_ADAPTED, _TRAINED) if (folder / name).exists()]
    if not weights or not (folder / "config.py").exists():
        begun = (folder / "run_config.py").exists()
        raise InputError(
            f"{folder} holds no config.py with {_ADAPTED} or {_TRAINED} beside it. "
            + ("If its run was stopped, finish it with --resume. " if begun else "")
            + "Name a folder that `adapt`, `train` or `export` wrote."
        )
    check_plain(
        folder / "config.py",
        f"If you trust it, leave out --model, and give it and {weights[0]} before the inputs.",
    )
    usual = None
    if (path := folder / "summary.json").exists():
        with parsing(path, "the summary of `adapt` or `train`", "Copy it again, or remove it."):
            summary = read_summary(folder)
            usual = dict(summary.get("usual_boxes") or {}) or None
            if "bodies" in summary and not usual:  # `train` teaches a model to find them from afar
                usual = dict(boxes="follow", bodies=max(1, int(summary["bodies"])))
    if usual and usual.get("detector"):
        usual["named_by"] = str(path)
    return ModelChoice(folder / "config.py", weights[0], usual)


def _released(name: str) -> ModelChoice:
    config, checkpoint = released_model(name)
    if is_bottom_up(read_config(config)):
        return ModelChoice(config, checkpoint)
    usual = usual_detector(read_source_config(config).dataset_type)
    boxes = dict(detector=list(usual[0]), classes=usual[1]) if usual else dict(boxes="whole")
    return ModelChoice(config, checkpoint, boxes)


def choose_model(
    config: str | Path | None, checkpoint: str | Path | None, model: str | Path | None
) -> ModelChoice:
    """The files of `model`, which is a name of MMPose's or a folder; or else the two given.

    Example:
        >>> choose_model(None, None, "adapted").checkpoint
        PosixPath('adapted/adapted.pth')
    """
    if model is None and config and checkpoint:
        return ModelChoice(config, checkpoint)
    if config or checkpoint or not isinstance(model, str | os.PathLike) or not str(model).strip():
        raise InputError("Name the model either with --model, or by its config and checkpoint.")
    path = Path(model).expanduser()
    if path.is_file() or path.suffix in (".py", ".pth"):
        raise InputError(
            f"--model takes a name or a folder, not the file {model}. Name its folder, or leave "
            "out --model and give the config and the checkpoint before the inputs."
        )
    is_name = isinstance(model, str) and path.name == model
    if is_name and not any((path / each).exists() for each in ("config.py", "run_config.py")):
        return _released(str(model))  # a folder of footage may well be called `human`
    if not path.is_dir():
        raise InputError(f"The model's folder {model} does not exist. Check the path.")
    return _in_folder(path)
