"""Where the images of a COCO annotation file are, in the layouts that labelling tools export."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

_SAMPLE = 100  # of the names, tried in each folder


def is_foreign(name: str) -> bool:
    """Whether a file's name is a path or an address on the machine that wrote it."""
    return bool(re.match(r"/|\.\./|[A-Za-z][\w+-]*:/", name))


def _folders(path: Path) -> list[Path]:
    """The folders in which the images of the file `path` may be, the likeliest first."""
    here, words = Path(os.path.abspath(path)).parent, path.stem.split("_")
    # CVAT, Datumaro and COCO itself call the file <task>_<subset>.json.
    subsets = [*("_".join(words[start:]) for start in range(len(words))), "default"]
    roots = [path.parent] + [here.parent] * here.name.lower().startswith(("annot", "label"))
    folders = [path.parent / "images"]
    for root in roots:
        folders += [root / "images" / subset for subset in subsets]
        folders += [*(root / subset for subset in subsets), root / "images", root]
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]


def find_images(path: Path, names: Sequence[str]) -> list[Path]:
    """The path of each of the images that the annotation file `path` `names`.

    An image lies beside the file, or else in the one folder that holds most of them. One that is
    missing is never looked for in another, where a different image may have its name.
    """
    # Label Studio names an upload by its place on the server, and exports it into images/.
    last = {name: PurePosixPath(name.rpartition("?d=")[2]).name for name in set(names)}
    counts = Counter(last.values())

    def within(folder: Path, name: str) -> Path:
        if not is_foreign(name) or counts[last[name]] > 1:
            return folder / name
        plain = folder / last[name]
        return plain if os.path.isfile(plain) else folder / unquote(last[name])

    beside = {name for name in last if os.path.isfile(path.parent / name)}
    rest = [name for name in names if name not in beside]
    sample = rest[:: len(rest) // _SAMPLE + 1]
    hits = {f: sum(os.path.isfile(within(f, name)) for name in sample) for f in _folders(path)}
    folder = max(hits, key=hits.__getitem__) if any(hits.values()) else path.parent / "images"
    return [path.parent / name if name in beside else within(folder, name) for name in names]
