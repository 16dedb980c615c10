"""What adaptation takes from an MMPose config: the model, keypoint layout and test pipeline."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config
from mmengine.utils import import_modules_from_strings
from mmpose.datasets import DeepFashionDataset
from mmpose.registry import DATASETS

from mmpose_sfda.compat.checkpoints import is_readable_file
from mmpose_sfda.compat.shipped import files_of
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.config_errors import explaining_config_errors, unknown_type
from mmpose_sfda.io.migrations import upgrade_model
from mmpose_sfda.io.plain_configs import NotPlainError, plain_values
from mmpose_sfda.skeletons.metainfo import check_metainfo, inline_metainfo


class SourceConfig(NamedTuple):
    """The parts of an MMPose config that describe its model.

    The rest is left behind on purpose: `save_best`, other hooks, a high learning rate.
    """

    estimator: dict[str, Any]
    metainfo: dict[str, Any]
    pipeline: list[dict[str, Any]]
    dataset_type: str
    imports: list[str]  # the modules that register the model's own parts


def _load(path: Path) -> Config:
    # mmengine reads what is not plain, and a failed import is explained from within its reader.
    with contextlib.suppress(NotPlainError, ImportError):
        values = plain_values(path)
        import_modules_from_strings(**values.get("custom_imports") or dict(imports=None))
        return Config(values, filename=str(path), format_python_code=False)
    return Config.fromfile(str(path), format_python_code=False)  # yapf takes seconds


def read_config(name: str | Path) -> Config:
    """A config file, or a stock one by its `mmpose::` or `mmdet::` name.

    A file of plain data is only read, and any other is run: call `check_plain` first on one that
    the user did not name. The model of a config from an earlier release is upgraded.

    Example:
        >>> read_config("mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py").model.type
        'RTMDet'
    """
    package, _, inside = str(name).partition("::")
    if inside and package in ("mmpose", "mmdet"):
        path = files_of(package) / "configs" / inside
    else:
        path = Path(name).expanduser()
    if not is_readable_file(path) or path.suffix != ".py":
        raise InputError(
            f"There is no config at {name}. Name a .py file, or one of MMPose's as "
            "mmpose::<its path under configs/>."
        )
    with explaining_config_errors():
        config = _load(path)
    model = config.to_dict().get("model")  # in which a class that it imports is a dotted name
    if (upgraded := upgrade_model(model)) != model:
        config.model = upgraded
    return config


def custom_imports(config: dict[str, Any]) -> list[str]:
    """The modules that a config imports."""
    imports = (config.get("custom_imports") or {}).get("imports", [])
    return [imports] if isinstance(imports, str) else list(imports)


def innermost(dataset: dict[str, Any]) -> dict[str, Any]:
    """The config of the data set inside any wrappers."""
    return innermost(dataset["dataset"]) if "dataset" in dataset else dataset


def _class_metainfo(dataset: dict[str, Any]) -> dict[str, Any] | None:
    kind = DATASETS.get(dataset["type"])
    if kind is None:
        raise unknown_type(dataset["type"], DATASETS, "the config")
    if issubclass(kind, DeepFashionDataset):  # its class takes the layout of its newest instance
        return dict(from_file=f"deepfashion_{dataset.get('subset') or 'full'}.py")
    return getattr(kind, "METAINFO", None)


def dataset_metainfo(dataset: dict[str, Any], config_folder: Path = Path()) -> dict[str, Any]:
    """The keypoint layout in a data set's config, or else its class's."""
    metainfo = dataset.get("metainfo") or _class_metainfo(dataset)
    if not metainfo:
        raise InputError(f"The config's {dataset['type']} names no keypoints. Add `metainfo`.")
    with explaining_config_errors():
        return inline_metainfo(metainfo, config_folder)


def read_source_config(name: str | Path) -> SourceConfig:
    """The parts of the config `name` that describe its model."""
    source = read_config(name)
    config = source.to_dict()
    loader = config.get("test_dataloader") or config.get("val_dataloader")
    dataset = innermost(loader or {})
    if not config.get("model") or not {"type", "pipeline"} <= dataset.keys():
        raise InputError(
            f"{name} needs a `model`, and a `test_dataloader` to give its keypoints and pipeline. "
            "Name the whole config that the checkpoint was trained with."
        )
    metainfo = dataset_metainfo(dataset, Path(source.filename).parent)
    check_metainfo(metainfo, name)
    return SourceConfig(
        config["model"],
        metainfo,
        dataset["pipeline"],
        str(config.get("dataset_type", dataset["type"])),
        custom_imports(config),
    )
