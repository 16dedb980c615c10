"""Names the keypoints of a rig's cameras, and finds the one layout that they share."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmpose_sfda.compat.shipped import MMPOSE_FILES
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.poses2d import Poses2D
from mmpose_sfda.skeletons.humans import LAYOUTS
from mmpose_sfda.skeletons.layout import Layout
from mmpose_sfda.skeletons.metainfo import inline_metainfo, layout_of
from mmpose_sfda.skeletons.names import match_names
from mmpose_sfda.skeletons.proportions import has_human_proportions

# What tools write without names, by the number of keypoints.
_CANDIDATES = {
    17: ["coco"],
    18: ["openpose18"],
    25: ["body25", "body25b"],
    26: ["halpe26"],
    133: ["coco_wholebody"],
    136: ["halpe"],
}


class SharedLayout(NamedTuple):
    """The layout of a rig's results, each camera's own keypoint names, and notes for the user."""

    layout: Layout
    keypoints: list[tuple[str, ...]]
    notes: list[str]


def named_layout(name: str | Path) -> Layout:
    """The layout in a metainfo file, or one of ours or MMPose's by its name.

    Example:
        >>> named_layout("halpe26").keypoints[17:20]
        ('head', 'neck', 'hip')
    """
    if own := LAYOUTS.get(str(name).lower().replace("_", "")):
        return own
    stock = MMPOSE_FILES / "configs/_base_/datasets"
    path = Path(name).expanduser() if str(name).endswith(".py") else stock / f"{name}.py"
    if not path.is_file():
        raise InputError(
            f"There is no keypoint layout {name}. Give --keypoints a metainfo .py file, body25, "
            "body25b, or the name of one of MMPose's, such as coco, halpe26 or ap10k."
        )
    return layout_of(inline_metainfo(dict(from_file=str(path))))


def identify_layout(poses: np.ndarray) -> Layout | None:
    """The one usual layout under which (N, K, 3) poses have human proportions, if there is one."""
    layouts = map(named_layout, _CANDIDATES.get(poses.shape[1], ()))
    fitting = [each for each in layouts if has_human_proportions(poses, each.keypoints)]
    return fitting[0] if len(fitting) == 1 else None


def _identified(sources: Sequence[Poses2D]) -> list[Layout | None]:
    """Each camera's layout by its own poses or, if they leave it open, by all cameras' together."""
    samples = [source.sample() for source in sources]
    return [
        identify_layout(own)
        or identify_layout(np.concatenate([s for s in samples if s.shape[1] == own.shape[1]]))
        for own in samples
    ]


def shared_layout(
    sources: Sequence[Poses2D], named: Layout | None, trained: Sequence[str] = ()
) -> SharedLayout:
    """The first camera's layout, with every camera's hands and faces.

    Args:
        named: The user's layout, which overrules the files.
        trained: The keypoints of a 3D model that the poses are for. Hands and faces that it lacks
            are left out, and keypoints that it knows by number stay numbered.
    """
    bodies, notes = [named or source.layout for source in sources], []
    used = [view for view, source in enumerate(sources) if source.count] or [0]
    unnamed = [view for view in used if bodies[view] is None and sources[view].count]
    if not trained or tuple(trained) != Layout.numbered(len(trained)).keypoints:
        for view, found in zip(unnamed, _identified([sources[view] for view in unnamed])):
            bodies[view] = found
            notes.append(
                f"The keypoints are named as {found.name}'s, since the bodies have its proportions."
                if found
                else f"The {sources[view].count} keypoints have no names, and fit no usual layout "
                "for certain. They are numbered, and the unit and up axis are not checked against "
                "them. Give --keypoints to name them."
            )
    layouts = [body or Layout.numbered(source.count) for body, source in zip(bodies, sources)]
    first = layouts[used[0]]
    for source, own in ((sources[view], layouts[view].keypoints) for view in used):
        if source.count and len(own) != source.count:
            raise InputError(
                f"{source.origin} has {source.count} keypoints, not {len(own)}. Use one model for "
                "all cameras, and give --keypoints its layout."
            )
        unlike = own != first.keypoints and any(bodies[view] is None for view in used)
        if unlike or (own and all(n is None for n in match_names(first.keypoints, own))):
            raise InputError(
                f"The keypoints of {sources[used[0]].origin} and {source.origin} cannot be matched "
                "by name. Use one model for all cameras, or give --keypoints."
            )
    parts = dict.fromkeys(part for source in sources for part in source.parts)
    kept = [part for part in parts if not trained or part.keypoints[0] in trained]
    if lacking := [part.name for part in parts if part not in kept]:
        notes.append(
            f"The model was trained without these, so they are left out: {', '.join(lacking)}."
        )
    keypoints = [
        (*own.keypoints, *(name for part in source.parts for name in part.keypoints))
        for own, source in zip(layouts, sources)
    ]
    return SharedLayout(first.extended(kept), keypoints, list(dict.fromkeys(notes)))
