"""Keypoint names as different tools spell them."""

import re
from collections.abc import Sequence

_SIDES = {"l": "left", "r": "right", "left": "left", "right": "right"}


def canonical(name: str) -> str:
    """`LWrist`, `Left Wrist` and `wrist-l` all give `left_wrist`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=^[LR])(?=[A-Z][a-z])", "_", name.strip())
    words = re.split(r"[\s_.-]+", spaced.lower())
    for end in (0, -1):
        if len(words) > 1 and words[end] in _SIDES:
            side = _SIDES[words.pop(end)]
            return "_".join([side, *words])
    return "_".join(words)


def match_names(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """Where each `wanted` keypoint stands in `offered`, if it does."""
    if list(wanted) == list(offered):
        return list(range(len(wanted)))
    places = {canonical(name): index for index, name in enumerate(offered)}
    return [places.get(canonical(name)) for name in wanted]


def is_human(names: Sequence[str]) -> bool:
    """Whether a layout has a person's arms."""
    return {"left_shoulder", "left_wrist"} <= set(map(canonical, names))


def mirror_order(names: Sequence[str]) -> list[int]:
    """Where each keypoint's twin on the other side stands. One with none is its own."""
    other = {"left": "right", "right": "left"}
    parts = (canonical(name).partition("_") for name in names)
    twins = match_names([other.get(side, side) + gap + rest for side, gap, rest in parts], names)
    return [own if twin is None else twin for own, twin in enumerate(twins)]
