"""Which image or video each box of a `--boxes` file belongs to."""

import contextlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

import cv2
import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.boxes import Box
from mmpose_sfda.io.coco import parse_annotations, parse_results
from mmpose_sfda.io.coco_images import is_foreign
from mmpose_sfda.io.files import read_json
from mmpose_sfda.io.footage import RESULTS_MARK, Clip, Footage, find_footage
from mmpose_sfda.io.sampling import evenly

_COMPARED, _THUMBNAIL, _ALIKE = 5, (24, 24), 0.8


def _parts(path: str | PurePath) -> tuple[str, ...]:
    return PurePath(unicodedata.normalize("NFC", str(path)).casefold()).parts


class _ClipFinder:
    """Finds a box's clip by its file's name or, failing a name, by its image's id."""

    def __init__(self, clips: Sequence[Clip], origin: Path) -> None:
        self.clips, self.origin = clips, origin
        self.by_file = {os.path.realpath(clip.path): index for index, clip in enumerate(clips)}
        self.by_end: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self.by_id: dict[str, list[int]] = defaultdict(list)
        self.near_misses: list[tuple[str, Path]] = []
        for index, clip in enumerate(clips):
            parts = _parts(clip.path)
            for start in range(len(parts)):
                self.by_end[parts[start:]].append(index)
            stem = clip.path.stem
            if not clip.video:  # COCO names a file after its id, padded with zeros
                own = (stem.lstrip("0") or "0") if stem.isdecimal() else stem
                self.by_id[own if clip.image_id is None else str(clip.image_id)].append(index)

    def _by_name(self, name: str, own: Path | None) -> list[int]:
        if own and (same := self.by_file.get(os.path.realpath(own))) is not None:
            return [same]
        parts = _parts(name)
        shared = next((parts[n:] for n in range(len(parts)) if parts[n:] in self.by_end), ())
        found = self.by_end.get(shared, [])
        if shared == parts or not found:
            return [index for index in found if self.clips[index].name == name] or found
        # The folders differ. That is so of footage from another machine, and of another camera's.
        clip, depth = self.clips[found[0]], len(shared)
        sibling = clip.path.parents[min(depth, len(clip.path.parents) - 1)].joinpath(
            *PurePath(name).parts[-depth - 1 :]
        )
        if is_foreign(name) and (clip.video or depth > 1) and not os.path.exists(sibling):
            return found
        self.near_misses.append((name, clip.path))
        return []

    def __call__(self, box: Box, own: Path | None) -> int | None:
        """The index of the clip. `own` is where the box's file has that image or video."""
        if box.name:
            found = self._by_name(box.name, own)
        else:  # some tools give a file's name as the id
            found = self.by_id.get(box.image_id) or self._by_name(box.image_id, None)
        if len(found) > 1:
            first, second = (self.clips[index].path for index in found[:2])
            raise InputError(
                f"{self.origin} has a box for {box.name or f'image {box.image_id}'}, which could "
                f"be {first} or {second}. Give each a `file_name` with its folder."
            )
        return found[0] if found else None


def _footage_root(path: Path) -> Path:
    """The folder from which a results file's names start. Our own summary records it."""
    if (path.parent / RESULTS_MARK).exists():
        with contextlib.suppress(InputError, KeyError, TypeError):
            return Path(read_json(path.with_name("summary.json"))["root"])
    return path.parent


def _show_the_same(first: Path, second: Path, box: Box) -> bool:
    """Whether two files are alike in `box`, as an image is to a scaled or brightened copy."""
    pictures = []
    for path in (first, second):
        with contextlib.suppress(InputError):
            pictures += [found[2] for found in find_footage([path]).read([(0, box.frame or 0)])]
    if len(pictures) < 2:
        return True
    pictures[1] = cv2.resize(pictures[1], pictures[0].shape[1::-1], interpolation=cv2.INTER_AREA)
    x1, y1, x2, y2 = np.nan_to_num(box.xyxy).clip(0).astype(int)
    crops = [picture[y1:y2, x1:x2] for picture in pictures]
    small = [
        cv2.resize(each, _THUMBNAIL, interpolation=cv2.INTER_AREA).mean(axis=2).ravel()
        for each in (crops if min(crops[0].shape[:2]) > 4 else pictures)
    ]
    return min(map(np.ptp, small)) == 0 or abs(np.corrcoef(*small)[0, 1]) >= _ALIKE


def _check_namesakes(path: Path, namesakes: list[tuple[Path, Path, Box]]) -> None:
    """Stop if the files that the boxes were made for exist, and differ from the inputs."""
    some = [namesakes[index] for index in evenly(np.arange(len(namesakes)), _COMPARED)]
    if len(unlike := [each for each in some if not _show_the_same(*each)]) > len(some) / 2:
        own, given, _ = unlike[0]
        raise InputError(
            f"{path} has the boxes of {own}, and the input {given} has its name but shows "
            "something else. Give the boxes of the inputs or, if these fit them, move that file "
            "to another folder."
        )


def _check_numbering(path: Path, pairs: list[tuple[int, Box]], footage: Footage) -> None:
    """Stop if boxes count a video's decoded frames, and so would slip after its first gap."""
    frames = defaultdict(set)
    for index, box in pairs:
        frames[index].add(box.frame or 0)
    for index, used in frames.items():
        clip = footage.clips[index]
        if clip.video and max(used) < len(clip.numbers) and used - set(clip.numbers.tolist()):
            raise InputError(
                f"{path} has a box in frame {min(used - set(clip.numbers.tolist()))} of "
                f"{clip.path}, which was dropped, so it seems to count only the decoded frames. "
                "Number the frames by their time, or use --detector."
            )


def read_box_file(path: Path, footage: Footage) -> list[tuple[int, Box]]:
    """The (clip, box) pairs of a COCO annotation or results file. Other files' boxes are left."""
    contents = read_json(path)
    is_results = isinstance(contents, list)
    boxes = parse_results(contents, path) if is_results else parse_annotations(contents, path).boxes
    find, root = _ClipFinder(footage.clips, path), _footage_root(path)
    clips: dict[tuple[str, object], int | None] = {}
    owners: dict[int, str] = {}
    pairs, namesakes = [], []
    for box in boxes:
        if (key := (box.name, None if box.name else box.image_id)) not in clips:
            own = box.path and (root / box.path if is_results else box.path)
            clips[key] = index = find(box, own)
            if index is not None and own and os.path.isfile(own):
                given = footage.clips[index].path
                namesakes += [] if own.samefile(given) else [(own, given, box)]
        if (index := clips[key]) is None:
            continue
        clip = footage.clips[index]
        if owners.setdefault(index, box.name) != box.name:
            raise InputError(
                f"{path} has boxes for {owners[index]} and for {box.name}, and either could be "
                f"{clip.path}. Keep only the boxes of the inputs."
            )
        if clip.video and (box.frame is None or box.frame >= clip.frames):
            raise InputError(
                f"{path} has a box in frame {box.frame} of {clip.path}. Give each a `video`, and "
                f"a `frame` from 0 to {clip.frames - 1}."
            )
        pairs.append((index, box if clip.video else box._replace(frame=None)))
    if not pairs and find.near_misses:
        name, given = find.near_misses[0]
        raise InputError(
            f"{path} has boxes for {name}, but the input {given} is in another folder. If they "
            "are the same, give the folder its old name, or take the folders out of the names."
        )
    if not pairs:
        raise InputError(
            f"No box in {path} belongs to one of the inputs, such as {footage.clips[0].name}. "
            "Give each box a `file_name`, or a `video` and a `frame`."
        )
    _check_namesakes(path, namesakes)
    _check_numbering(path, pairs, footage)
    return pairs
