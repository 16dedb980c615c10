"""MMPose's description of a keypoint layout, in forms that need no other file."""

from pathlib import Path
from typing import Any

import mmpose
from mmengine import Config

from mmpose_sfda.errors import InputError


def inline_metainfo(metainfo: dict[str, Any], config_folder: Path = Path()) -> dict[str, Any]:
    """`metainfo` with a `from_file` replaced by that file's contents.

    The file is sought as named, then beside the config, then among MMPose's own.
    """
    if "from_file" not in metainfo:
        return metainfo
    named = Path(metainfo["from_file"])
    stock = Path(mmpose.__file__).parent / ".mim/configs/_base_/datasets"
    for path in (named, config_folder / named, config_folder / named.name, stock / named.name):
        if path.is_file():
            return Config.fromfile(str(path)).dataset_info.to_dict()
    raise InputError(f"The keypoint layout {named} does not exist. Put it beside the config.")
