"""DeepLabCut's tables of predictions or labels, which Lightning Pose and `--csv` write too."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.hdf5 import open_hdf5, pandas_frame
from mmpose_sfda.io.poses2d.base import EXPORT_AGAIN, POSE_FORMATS, Poses2D, image_numbers
from mmpose_sfda.skeletons.layout import Layout

_EXPECTED = "DeepLabCut's table, with x, y and likelihood for each body part"
_COORDS = "x", "y", "likelihood"
_LANDMARKS = "single"  # the "individual" that holds a project's unique body parts
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_HEAD_BYTES, _MAX_BYTES = 1 << 22, 1 << 31


def _table_poses(
    path: Path, rows: Sequence[str], columns: Sequence[tuple[str, ...]], values: np.ndarray
) -> Poses2D:
    """From row labels, columns as (individual, body part, coordinate), and their numbers."""
    if any(coord == "z" for *_, coord in columns):
        raise InputError(f"{path} holds 3D poses. Use each camera's 2D table.")
    used = {n: column for n, column in enumerate(columns) if column[2] in _COORDS}
    animals = {n: column for n, column in used.items() if column[0] != _LANDMARKS} or used
    if len(set(animals.values())) < len(animals):
        raise InputError(f"{path} has a body part's column twice. Keep one model's columns.")
    individuals, names = (
        {name: n for n, name in enumerate(dict.fromkeys(c[level] for c in animals.values()))}
        for level in (0, 1)
    )
    given = set(animals.values())
    if not given or not all((who, name, axis) in given for who, name, _ in given for axis in "xy"):
        raise ValueError("a body part lacks its x or y column")
    if len(individuals) * len(names) > 10 * len(given):
        raise ValueError("its individuals have different body parts")
    poses = np.full((len(rows), len(individuals), len(names), 3), [np.nan, np.nan, 1], np.float32)
    for n, (individual, name, coord) in animals.items():
        poses[:, individuals[individual], names[name], _COORDS.index(coord)] = values[:, n]
    if all(re.fullmatch(r"[+-]?[0-9]{1,15}([.,]0*)?", row) for row in rows):
        numbers = [int(re.split("[.,]", row)[0]) for row in rows]
    else:  # a row for each image
        numbers = image_numbers(rows, path)
    found = Poses2D.of_array(path, numbers, poses, Layout.listed(list(names)))
    if landmarks := dict.fromkeys(used[n][1] for n in used if n not in animals):
        found.note = f"the unique body parts {', '.join(landmarks)} are left out"
    return found


def _is_deeplabcut_h5(path: Path) -> bool:
    with open_hdf5(path, _EXPECTED, EXPORT_AGAIN) as file:
        return any("pandas_type" in node.attrs for node in file.values())


@POSE_FORMATS.register("DeepLabCut's H5", ".h5", ".hdf5", recognise=_is_deeplabcut_h5)
def read_deeplabcut_h5(path: Path) -> Poses2D:
    """The table that pandas stored. None of the pickles in it can run code."""
    with open_hdf5(path, _EXPECTED, EXPORT_AGAIN) as file:
        [group] = (node for node in file.values() if "pandas_type" in node.attrs)
        rows, columns, values = pandas_frame(group)
        columns = [("", *column[1:])[-3:] for column in columns]  # without the scorer
        return _table_poses(path, rows, columns, values)


def _separator(path: Path) -> str | None:
    """What follows the word that begins the row of body parts, if there is that row."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"")  # so that UTF-16 is refused by its name
    found = re.search(rb"(?i)\bbodyparts[\"' ]*([,;\t|])", head)
    return found[1].decode() if found else None


def _filled_rows(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that has any text, with its line number."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield reader.line_num, cells
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8. Save it again, as UTF-8.") from error


@POSE_FORMATS.register(
    "DeepLabCut's CSV", ".csv", ".tsv", recognise=lambda path: bool(_separator(path))
)
def read_deeplabcut_csv(path: Path) -> Poses2D:
    """A table of one or several animals, whose rows are frame numbers or numbered images."""
    with parsing(path, _EXPECTED, EXPORT_AGAIN):
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_BYTES >> 30} GiB. Use a part of it.")
        separator = _separator(path) or ","
        lines, header = _filled_rows(path, separator), dict[str, list[str]]()
        for _, cells in lines:
            level = next(filter(None, cells)).lower()
            if level in ("individuals", "bodyparts", "coords"):
                header[level] = cells
            if level == "coords":
                break
        coords = [cell.lower() for cell in header["coords"]]
        used = [n for n, coord in enumerate(coords) if coord in (*_COORDS, "z")]
        levels = header.get("individuals", [""] * len(coords)), header["bodyparts"], coords
        columns = [tuple(level[n] for level in levels) for n in used]
        rows, values = [], []
        for line, cells in lines:
            label = "/".join(filter(None, cells[: used[0]]))
            # A row may lack its last, empty cells, but it cannot end within a keypoint.
            cut = len(cells) <= used[-1] and coords[len(cells)] != "x"
            if not label or cut or any(cells[len(coords) :]):
                raise InputError(
                    f"Line {line} of {path} is not a frame with {len(used)} values, as the header "
                    "has it. Correct or remove that line."
                )
            texts = (cells[n] if n < len(cells) else "" for n in used)
            values.append(np.array([_number(text, path, line) for text in texts], np.float32))
            rows.append(label)
        return _table_poses(path, rows, columns, np.reshape(values, (len(rows), len(used))))


def _number(text: str, path: Path, line: int) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        if text.lower() in _MISSING:
            return np.nan
        raise InputError(
            f"Line {line} of {path} has {text[:40]!r} in place of a number. Correct that cell, or "
            "remove the line."
        ) from None
