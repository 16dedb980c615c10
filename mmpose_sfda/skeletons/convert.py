"""Joints from one layout in another, by name."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmpose_sfda.errors import check_choice

_MIDPOINTS = dict(mid_hip="hip", neck="shoulder")


def _middle(joints: dict[str, Tensor], part: str) -> Tensor | None:
    left, right = joints.get(f"left_{part}"), joints.get(f"right_{part}")
    return None if left is None or right is None else (left + right) / 2


def _head(joints: dict[str, Tensor], rule: str) -> dict[str, Tensor]:
    """VoxelPose's fixed guesses at the head of Campus and Shelf, from the face."""
    check_choice("head_rule", rule, ("campus", "shelf"))
    shoulders, nose, ears = _middle(joints, "shoulder"), joints.get("nose"), _middle(joints, "ear")
    if shoulders is None or nose is None:
        return {}
    ears = nose if ears is None else torch.where(ears.isnan(), nose, ears)
    bottom = (shoulders + ears) / 2
    top = bottom + 2 * (ears - bottom)
    if rule == "shelf":
        bottom = bottom / 4 + 0.75 * (shoulders + nose) / 2
        top = top / 4 + 0.75 * (shoulders + nose.new_tensor([0.75, 0.75, 1.5]) * (nose - shoulders))
    return dict(head_bottom=bottom, head_top=top)


def convert(
    points: Tensor, names: Sequence[str], new_names: Sequence[str], head_rule: str | None = None
) -> Tensor:
    """(..., J, D) joints of `names` as those of `new_names`; NaN where there is no way to one.

    `mid_hip` and `neck` lie between the hips and the shoulders. `head_rule` gives a 3D head.
    """
    joints = dict(zip(names, points.unbind(-2), strict=True))
    derived = {name: _middle(joints, part) for name, part in _MIDPOINTS.items()}
    known = {name: point for name, point in derived.items() if point is not None}
    known |= (_head(joints, head_rule) if head_rule else {}) | joints
    nowhere = torch.full_like(points[..., 0, :], torch.nan)
    return torch.stack([known.get(name, nowhere) for name in new_names], dim=-2)
