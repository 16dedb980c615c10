"""MMPose's description of a keypoint layout, in forms that need no other file."""

from pathlib import Path
from typing import Any

from mmengine import Config
from mmpose.datasets.datasets.utils import parse_pose_metainfo

from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.skeletons.layout import Layout


def inline_metainfo(metainfo: dict[str, Any], config_folder: Path = Path()) -> dict[str, Any]:
    """`metainfo` with a `from_file` replaced by that file's contents.

    The file is sought as named, then beside the config, then among MMPose's own.
    """
    if "from_file" not in metainfo:
        # MMPose relies on the order of these, and mmengine dumps them as 0, 1, 10, 11, ...
        numbered = ("keypoint_info", "skeleton_info")
        return {k: dict(sorted(v.items())) if k in numbered else v for k, v in metainfo.items()}
    named = Path(metainfo["from_file"])
    stock = MMPOSE_FILES / "configs/_base_/datasets"
    for path in (named, config_folder / named, config_folder / named.name, stock / named.name):
        if path.is_file():
            layout = Config.fromfile(str(path), format_python_code=False).to_dict()
            if "dataset_info" not in layout:
                raise InputError(f"The keypoint layout {path} defines no `dataset_info`. Add it.")
            return inline_metainfo(layout["dataset_info"])
    raise InputError(f"The keypoint layout {named} does not exist. Put it beside the config.")


def check_metainfo(metainfo: dict[str, Any], origin: object) -> None:
    """Stop unless MMPose can read the inlined `metainfo` of the config `origin`."""
    needed = ("dataset_name", "keypoint_info", "skeleton_info", "joint_weights", "sigmas")
    if missing := [key for key in needed if key not in metainfo]:
        raise InputError(f"The `metainfo` of {origin} lacks {', '.join(missing)}. Add that.")
    try:
        parse_pose_metainfo(metainfo)
    except KeyError as error:
        raise InputError(
            f"The `metainfo` of {origin} has no {error}. Give each keypoint a `name`, and use only "
            "those names in each `swap` and `link`."
        ) from error


def layout_of(metainfo: dict[str, Any]) -> Layout:
    """The names and links in an inlined `metainfo`."""
    names = tuple(each["name"] for each in metainfo["keypoint_info"].values())
    links = tuple(tuple(each["link"]) for each in metainfo["skeleton_info"].values())
    return Layout(metainfo["dataset_name"], names, links)
