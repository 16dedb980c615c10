"""Matches files to cameras by their names."""

import re
from collections.abc import Callable, Mapping, Sequence

from mmpose_sfda.errors import InputError

type Words = list[str | int]


def _words(name: str) -> Words:
    found = re.findall(r"[0-9]{1,18}|[^\W0-9_]+", name.casefold())
    return [int(word) if word[0] in "0123456789" else word for word in found]


def _within(camera: Words, file: Words) -> bool:
    return any(file[start : start + len(camera)] == camera for start in range(len(file)))


def _same_number(camera: Words, file: Words) -> bool:
    ours, theirs = ([word for word in words if isinstance(word, int)] for words in (camera, file))
    return bool(ours) and ours[-1:] == theirs[-1:]


_RULES: list[Callable[[Words, Words], bool]] = [list.__eq__, _within, _same_number]


def pair[T](cameras: Sequence[str], files: Mapping[T, str]) -> dict[str, T]:
    """Each camera's file, from `files` and the names to compare. An ambiguous match is refused.

    Three rules are tried: `cam_01` equals `cam01`, is within `trial2_cam1_json`, and has the number
    of `Camera1`. The strictest one that pairs the most cameras decides.

    Example:
        >>> pair(["cam_01", "cam_02"], {"a.mp4": "walk_cam2", "b.mp4": "walk_cam1"})
        {'cam_01': 'b.mp4', 'cam_02': 'a.mp4'}
    """
    words = {file: _words(name) for file, name in files.items()}
    tables = [
        {c: found for c in cameras if (found := [f for f in files if rule(_words(c), words[f])])}
        for rule in _RULES
    ]
    table = max(tables, key=len)
    cure = "Name each camera's input with --camera NAME=PATH."
    owners: dict[T, str] = {}
    for camera, found in table.items():
        if len(found) > 1:
            raise InputError(f"Camera {camera} could be {found[0]} or {found[1]}. {cure}")
        if owners.setdefault(found[0], camera) != camera:
            raise InputError(f"{found[0]} could be camera {owners[found[0]]} or {camera}. {cure}")
    if len(table) < len(cameras) and len(table) < len(files):
        # Such as cameras 0 to 3 beside files 1 to 4, where every pair would be off by one.
        camera = next(each for each in cameras if each not in table)
        file = next(each for each in files if each not in owners)
        if any(isinstance(word, int) for word in words[file]):
            raise InputError(f"Camera {camera} has no input, and {file} has no camera. {cure}")
    return {camera: found[0] for camera, found in table.items()}
