"""Matches files to cameras by their names."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, product
from typing import Any

from mmpose_sfda.errors import InputError

type Words = list[str | int]


def _words(name: str) -> Words:
    found = re.findall(r"[0-9]{1,18}|[^\W0-9_]+", name.casefold())
    return [int(word) if word[0] in "0123456789" else word for word in found]


def _within(camera: Words, file: Words) -> bool:
    return any(file[start : start + len(camera)] == camera for start in range(len(file)))


def _after_cam(camera: Words, file: Words) -> bool:
    """Anipose's way: camera `A` in `vid01-camA`, and camera `1` in `vid01-cam1`."""
    return bool(camera) and any(
        _within([word, *camera], file) or _within([f"{word}{camera[0]}", *camera[1:]], file)
        for word in ("cam", "camera")
    )


def _number(words: Words) -> Any:
    """The last number in a name, or None."""
    return next((word for word in reversed(words) if isinstance(word, int)), None)


def _pattern(words: Words) -> tuple[str, ...]:
    return tuple(word if isinstance(word, str) else "" for word in words)


def _same_number(camera: Words, file: Words) -> bool:
    return _number(camera) is not None and _number(camera) == _number(file)


_RULES: list[Callable[[Words, Words], bool]] = [list.__eq__, _after_cam, _within, _same_number]


def pair[T](cameras: Sequence[str], files: Mapping[T, str]) -> dict[str, T]:
    """Each camera's file, from `files` and the names to compare. An ambiguous match is refused.

    Four rules are tried: `cam_01` equals `cam01`; `A` follows "cam" in `vid1-camA`; `cam_01` is
    within `trial2_cam1_json`; and it has the number of `Camera1`. The strictest one that pairs the
    most cameras decides.

    Example:
        >>> pair(["cam_01", "cam_02"], {"a.mp4": "walk_cam2", "b.mp4": "walk_cam1"})
        {'cam_01': 'b.mp4', 'cam_02': 'a.mp4'}
    """
    words = {file: _words(name) for file, name in files.items()}
    tables = [
        {c: found for c in cameras if (found := [f for f in files if rule(_words(c), words[f])])}
        for rule in _RULES
    ]
    table = max(tables, key=lambda each: min(len(each), len({*chain(*each.values())})))
    cure = "Name each camera's input with --camera NAME=PATH."
    owners: dict[T, str] = {}
    for camera, found in table.items():
        if len(found) > 1:
            raise InputError(f"Camera {camera} could be {found[0]} or {found[1]}. {cure}")
        if owners.setdefault(found[0], camera) != camera:
            raise InputError(f"{found[0]} could be camera {owners[found[0]]} or {camera}. {cure}")
    alone = [each for each in cameras if each not in table]
    spare = [each for each in files if each not in owners and _number(words[each]) is not None]
    if alone and spare:
        # Each may be one that the other side lacks, unless the two count differently: with cameras
        # 0 to 3 beside files 1 to 4, every pair would be off by one.
        ours, theirs = [_number(_words(c)) for c in cameras], [_number(w) for w in words.values()]
        shifts = Counter(b - a for a, b in product({*ours} - {None}, {*theirs} - {None}))
        shifted = any(count > len(table) for count in shifts.values())
        series = {_pattern(words[each]) for each in owners}
        if shifted or None in ours or any(_pattern(words[each]) not in series for each in spare):
            raise InputError(
                f"Camera {alone[0]} has no input, and {spare[0]} has no camera. {cure}"
            )
    return {camera: found[0] for camera, found in table.items()}
