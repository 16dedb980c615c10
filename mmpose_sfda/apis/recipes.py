"""A recipe is a config that says how to adapt, and names no model and no data."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from mmengine import Config

from mmpose_sfda.apis.running import shipped_config
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.source_config import read_config

RECIPES = ("default", "votes", "maps", "mean-teacher")
_LARGEST_BATCH = 16  # the papers take more, for runs of hours


def _shipped(name: str) -> Config:
    config = read_config(shipped_config(f"_base_/recipes/{name.replace('-', '_')}.py"))
    config.train_dataloader.batch_size = min(config.train_dataloader.batch_size, _LARGEST_BATCH)
    return config


@dataclass
class Recipe:
    """One of ours by name, or a user's file; and `options`, as `--cfg-options` takes them."""

    name: str | Path
    options: Mapping[str, Any]

    @property
    def file(self) -> Path | None:
        """The user's."""
        return None if self.name in RECIPES else Path(self.name).expanduser().absolute()

    @contextlib.contextmanager
    def importable(self) -> Iterator[None]:
        """Within the block, `custom_imports` finds the modules beside the file."""
        beside = [str(self.file.parent)] if self.file else []
        with mock.patch.object(sys, "path", [*beside, *sys.path]):
            yield

    def read(self) -> Config:
        """The whole config. A file that names no model's `type` only changes the default recipe."""
        if not self.file:
            config = _shipped(str(self.name))
        elif not self.file.is_file():
            raise InputError(
                f"There is no recipe {self.name}. Use {', '.join(RECIPES)}, or a config file."
            )
        elif "type" not in (config := read_config(self.file)).get("model", {}):
            changes, config = config.to_dict(), _shipped("default")
            config.merge_from_dict(changes)
        try:
            config.merge_from_dict(dict(self.options))
        except (TypeError, KeyError) as error:
            raise InputError(f"--cfg-options does not fit the recipe: {error}") from error
        if config.model.type != "TeacherStudent":
            raise InputError(f"{self.name} trains a {config.model.type}. Use a TeacherStudent.")
        if config.default_hooks.get("guard", {}).get("checks") == 0:
            raise InputError(
                "`adapt` reports what the guard finds. Use tools/train.py to go without."
            )
        return config
