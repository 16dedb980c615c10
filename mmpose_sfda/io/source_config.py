"""What adaptation takes from an MMPose config: the model, keypoint layout and test pipeline."""

from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config
from mmpose.registry import DATASETS

from mmpose_sfda.compat.shipped import files_of
from mmpose_sfda.errors import InputError
from mmpose_sfda.skeletons.metainfo import inline_metainfo


class SourceConfig(NamedTuple):
    """The rest is left behind on purpose: `save_best`, other hooks, a high learning rate."""

    estimator: dict[str, Any]
    metainfo: dict[str, Any]
    pipeline: list[dict[str, Any]]
    dataset_type: str
    imports: list[str]  # the modules that register the model's own parts


def read_config(name: str | Path) -> Config:
    """A config file, or a stock one by its `mmpose::` or `mmdet::` name. This runs its Python."""
    package, _, inside = str(name).partition("::")
    if inside and package in ("mmpose", "mmdet"):
        path = files_of(package) / "configs" / inside
    else:
        path = Path(name).expanduser()
    if not path.is_file() or path.suffix != ".py":
        raise InputError(
            f"There is no config at {name}. Name a .py file, or one of MMPose's as "
            "mmpose::<its path under configs/>."
        )
    try:
        return Config.fromfile(str(path), format_python_code=False)  # yapf takes seconds
    except (OSError, SyntaxError, ImportError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the config {path} ({type(error).__name__}: {error}). It needs its "
            "`_base_` files and imports; the copy in a training run's folder is whole."
        ) from error


def custom_imports(config: dict[str, Any]) -> list[str]:
    """The modules that a config imports."""
    imports = (config.get("custom_imports") or {}).get("imports", [])
    return [imports] if isinstance(imports, str) else list(imports)


def innermost(dataset: dict[str, Any]) -> dict[str, Any]:
    """The config of the data set inside any wrappers."""
    return innermost(dataset["dataset"]) if "dataset" in dataset else dataset


def dataset_metainfo(dataset: dict[str, Any], config_folder: Path = Path()) -> dict[str, Any]:
    """The keypoint layout in a data set's config, or else its class's."""
    metainfo = dataset.get("metainfo") or getattr(DATASETS.get(dataset["type"]), "METAINFO", None)
    if not metainfo:
        raise InputError(f"The config's {dataset['type']} names no keypoints. Add `metainfo`.")
    return inline_metainfo(metainfo, config_folder)


def read_source_config(name: str | Path) -> SourceConfig:
    """The parts of the config `name` that describe its model."""
    source = read_config(name)
    config = source.to_dict()
    loader = config.get("test_dataloader") or config.get("val_dataloader")
    if "model" not in config or not loader:
        raise InputError(
            f"{name} needs a `model`, and a `test_dataloader` to give its keypoints and pipeline. "
            "Name the whole config that the checkpoint was trained with."
        )
    dataset = innermost(loader["dataset"])
    return SourceConfig(
        config["model"],
        dataset_metainfo(dataset, Path(source.filename).parent),
        dataset["pipeline"],
        str(config.get("dataset_type", dataset["type"])),
        custom_imports(config),
    )
