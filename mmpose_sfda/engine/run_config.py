"""Fills in what a config leaves open, after `--cfg-options` and child configs have spoken.

mmengine copies a variable's value when it reads a file, so changing the variable later does
nothing. Here, these fields of a data set are filled in if they are None:

- `data_root` and `split_root`, from the top-level options of those names;
- a wrapper's `dataset`, from the top-level `train_dataset`;
- `metainfo` and `pipeline`, from the config that `model.estimator` names.
"""

import pprint
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine import Config

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.files import write_text
from mmpose_sfda.io.source_config import custom_imports, read_source_config
from mmpose_sfda.skeletons.metainfo import inline_metainfo


def _datasets(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The data set configs under a loader's or a wrapper's config."""
    for key in ("dataset", "source", "target"):
        if isinstance(node.get(key), dict):
            yield node[key]
            yield from _datasets(node[key])


def resolve(config: Config) -> Config:
    """A copy of `config` that depends on no other config file."""
    values = config.to_dict()
    if "model" not in values:
        raise InputError(f"{config.filename} has no `model`. Name a whole config.")
    given = {key: values.pop(key, None) for key in ("data_root", "split_root")}
    given["dataset"] = values.pop("train_dataset", None)
    if isinstance(values["model"].get("estimator"), str):
        source = read_source_config(values["model"]["estimator"])
        values["model"]["estimator"] = source.estimator
        values.setdefault("dataset_type", source.dataset_type)
        values["custom_imports"] = dict(imports=custom_imports(values) + source.imports)
        values["estimator_imports"] = source.imports
        given.update(metainfo=source.metainfo, pipeline=source.pipeline)
    for stage in ("train", "val", "test"):
        for dataset in _datasets(values.get(f"{stage}_dataloader") or {}):
            dataset.update({k: v for k, v in given.items() if k in dataset and dataset[k] is None})
            if dataset.get("metainfo"):
                dataset["metainfo"] = inline_metainfo(dataset["metainfo"])
    return Config(values)


def resolved_loader(config: Config, stage: str, dataloader: Any) -> Any:
    """The resolved config of a stage's loader, or `dataloader` if it is already built."""
    name = f"{stage}_dataloader"
    return resolve(config)[name] if isinstance(dataloader, dict) and name in config else dataloader


def write_config(config: Config, path: Path) -> None:
    """Write a config file. mmengine's own dump would shuffle the keypoints of a layout."""
    blocks = []
    for key, value in config.to_dict().items():
        text = pprint.pformat(value, width=96, compact=True, sort_dicts=False)
        text = text.replace("{{", r"{\x7b")  # mmengine would expand it, even inside a string
        wrapped = "(\n" + textwrap.indent(text, "    ") + "\n)" if "\n" in text else text
        blocks.append(f"{key} = {wrapped}\n")
    write_text(path, "".join(blocks))


def write_run_config(config: Config, folder: Path, settled: dict[str, int]) -> None:
    """Leave `run_config.py` with the `settled` options, from which the run can be repeated."""
    resolved = resolve(config)
    for key in ("work_dir", "launcher", "experiment_name"):
        resolved.pop(key, None)
    if resolved.pop("resume", False):
        resolved.load_from = None
    resolved.merge_from_dict({**settled, "train_cfg.minutes": None})
    write_config(resolved, folder / "run_config.py")
