"""Keypoint names as different tools spell them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_SIDES = {"l": "left", "r": "right", "left": "left", "right": "right"}
_OTHER_SIDE = {"left": "right", "right": "left"}
_SHORT = dict(sho="shoulder", elb="elbow", wri="wrist", kne="knee", ank="ankle")
# With no gap after it, a letter is a side only before one of these: "root" and "leg" have none.
_PAIRED = "|".join([*_SHORT, *_SHORT.values(), "eye|ear|hand|thumb|hip|heel|foot|toe|paw"])
_GLUED = re.compile(rf"(?!rear$)(l|r|left|right)({_PAIRED})|({_PAIRED})(l|r|left|right)")
_GAPS = re.compile(r"(?<!\d)[\s_.-]|[\s_.-](?!\d)")  # but not those between numbers
_SAME_WORDS = _SHORT | dict(f="front", fore="front", b="back", hind="back")


def canonical(name: str) -> str:
    """A keypoint's name in lower case, with underscores, and with its side first.

    Example:
        >>> {canonical(name) for name in ("LWrist", "Left Wrist", "wrist-l", "Lwrist", "lwri")}
        {'left_wrist'}
    """
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=^[LR])(?=[A-Z][a-z])", "_", name.strip())
    words = [word for word in re.split(r"[\s_.,:/()-]+", spaced.lower()) if word]
    if len(words) == 1 and (glued := _GLUED.fullmatch(words[0])):
        words = [part for part in glued.groups() if part]
    for end in (0, -1):
        if len(words) > 1 and words[end] in _SIDES:
            side = _SIDES[words.pop(end)]
            return "_".join([side, *(_SHORT.get(word, word) for word in words)])
    return "_".join(words)


class _Part(NamedTuple):
    side: str  # "left", "right" or ""
    words: tuple[str, ...]


def _parts(names: Sequence[str]) -> list[_Part]:
    """Each name's side, wherever it stands. A glued one counts if its twin is among `names`."""
    spelt = [canonical(name) for name in names]
    known, parts = {*spelt, *(name.strip().lower() for name in names)}, []
    for name in spelt:
        for side, twin in [("l", "r"), ("r", "l"), *_OTHER_SIDE.items()]:
            if name.startswith(side) and twin + name.removeprefix(side) in known:
                name = f"{side}_{name.removeprefix(side)}"
            elif name.endswith(side) and name.removesuffix(side) + twin in known:
                name = f"{side}_{name.removesuffix(side)}"
        words = re.findall(r"\d+|[^\d_]+", name)
        sides = [word for word in words if word in _SIDES]
        if sided := len(sides) == 1:
            words.remove(sides[0])
        parts.append(_Part(_SIDES[sides[0]] if sided else "", tuple(words)))
    return parts


def _spellings(names: Sequence[str]) -> list[Sequence[object]]:
    """The names under ever looser spellings."""
    parts = _parts(names)
    return [
        names,
        [canonical(name) for name in names],
        [(side, _GAPS.sub("", "_".join(words))) for side, words in parts],
        [_GAPS.sub("", name.lower()) for name in names],
        [
            (side, *sorted((_SAME_WORDS.get(word, word) for word in words), key=_word_order))
            for side, words in parts
        ],
    ]


def _word_order(word: str) -> str:
    return "" if word.isdecimal() else word  # numbers keep their order: 1_2 is not 2_1


def match_names(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """Where each `wanted` keypoint stands in `offered`, if it does.

    Letter case, gaps, the order of the words and the way of writing the side do not matter.
    The closest spelling wins, and a name that two keypoints fit equally matches neither.

    Example:
        >>> match_names(["head_top", "nose", "right_ankle"], ["Rankle", "TopHead"])
        [1, None, 0]
    """
    if list(wanted) == list(offered):
        return list(range(len(wanted)))
    found: list[int | None] = [None] * len(wanted)
    for ours, theirs in zip(_spellings(wanted), _spellings(offered)):
        taken = set(found)
        places: dict[object, list[int]] = defaultdict(list)
        askers: dict[object, list[int]] = defaultdict(list)
        for index, key in enumerate(theirs):
            places[key] += [] if index in taken else [index]
        for index, key in enumerate(ours):
            askers[key] += [index] if found[index] is None else []
        for key, indices in askers.items():
            if len(indices) == len(places[key]) == 1:
                found[indices[0]] = places[key][0]
    return found


def is_human(names: Sequence[str]) -> bool:
    """Whether a layout has a person's arms."""
    return {"left_shoulder", "left_wrist"} <= set(map(canonical, names))


def mirror_order(names: Sequence[str]) -> list[int]:
    """Where each keypoint's twin on the other side stands. One with none is its own."""
    parts = _parts(names)
    places = {part: index for index, part in enumerate(parts) if part.side}
    twins = (_Part(_OTHER_SIDE.get(side, ""), words) for side, words in parts)
    return [places.get(twin, own) for own, twin in enumerate(twins)]


def sides(names: Sequence[str]) -> list[str]:
    """The side that each name speaks of: `"left"`, `"right"` or `""`.

    Example:
        >>> sides(["snout", "leftear", "EarR"])
        ['', 'left', 'right']
    """
    return [part.side for part in _parts(names)]
