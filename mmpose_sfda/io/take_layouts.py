"""The one keypoint layout that a rig's cameras share."""

from collections.abc import Sequence
from pathlib import Path

from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.poses2d import Poses2D
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.metainfo import inline_metainfo, layout_of
from mmpose_sfda.skeletons.names import match_names


def named_layout(name: str | Path) -> Layout:
    """That of a metainfo file, or one of MMPose's by its name."""
    stock = MMPOSE_FILES / "configs/_base_/datasets"
    path = Path(name).expanduser() if str(name).endswith(".py") else stock / f"{name}.py"
    if not path.is_file():
        raise InputError(
            f"There is no keypoint layout {name}. Give --keypoints a metainfo .py file, or the "
            "name of one of MMPose's, such as coco, halpe26 or ap10k."
        )
    return layout_of(inline_metainfo(dict(from_file=str(path))))


def shared_layout(sources: Sequence[Poses2D], named: Layout | None) -> Layout:
    """The first camera's. Keypoints with no names are numbered, and match by place."""
    used = [source for source in sources if source.count] or list(sources[:1])
    for source in used:
        source.layout = named or source.layout
    numbered = Layout.listed([f"keypoint_{n}" for n in range(used[0].count)])
    layout = used[0].layout or numbered
    for source in used:
        own = (source.layout or numbered).keypoints
        if source.count and len(own) != source.count:
            raise InputError(
                f"{source.origin} has {source.count} keypoints, not {len(own)}. Use one model for "
                "all cameras, and give --keypoints its layout."
            )
        if own and all(index is None for index in match_names(layout.keypoints, own)):
            raise InputError(
                f"{used[0].origin} and {source.origin} share no keypoint name. Use one model for "
                "all cameras, or give --keypoints."
            )
    return layout
