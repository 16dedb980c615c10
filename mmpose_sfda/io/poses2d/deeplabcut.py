"""DeepLabCut's tables of predictions or labels, which Lightning Pose and `--csv` write too."""

import csv
import itertools
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing
from mmpose_sfda.io.footage import IMAGE_SUFFIXES
from mmpose_sfda.io.hdf5 import open_hdf5, pandas_frame
from mmpose_sfda.io.poses2d.base import (
    EXPORT_AGAIN,
    POSE_FORMATS,
    Poses2D,
    check_keypoint_count,
    image_numbers,
)
from mmpose_sfda.skeletons.layout import Layout

_EXPECTED = "DeepLabCut's table, with x and y for each body part"
_COORDS = "x", "y", "likelihood", "visible"  # the last is Lightning Pose's
_LANDMARKS = "single"  # the "individual" that holds a project's unique body parts
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_HEAD_BYTES, _MOST_HEADER_ROWS, _MAX_BYTES = 1 << 16, 100, 1 << 31
_LONGEST_LINE = 1 << 24
type _Column = tuple[str, ...]  # individual, body part and coordinate
type _Rows = Iterator[tuple[int, list[str]]]


def _frame_numbers(path: Path, rows: Sequence[str]) -> list[int]:
    """From row labels that are all whole numbers, or all images."""
    images = bool(rows) and Path(rows[0]).suffix.lower() in IMAGE_SUFFIXES
    pattern = re.compile(r".*\.\w+" if images else r"([+-]?[0-9]{1,15})([.,]0*)?")
    for row in rows:
        if not pattern.fullmatch(row):
            raise InputError(
                f"{path} has a row labelled {row[:40]!r}, which is no frame number or image. "
                "Correct or remove that row."
            )
    return image_numbers(rows, path) if images else [int(pattern.sub(r"\1", r)) for r in rows]


class Table(NamedTuple):
    """The cells of one of DeepLabCut's tables, for its animals."""

    rows: Sequence[str]  # their labels: frame numbers, or the paths of images
    names: list[str]  # of the body parts
    cells: np.ndarray  # (rows, individuals, body parts, 4) x, y, likelihood and visible
    coords: set[str]  # those of the four that have columns. The others are NaN, or 1 for likelihood
    note: str


def _table(
    path: Path, rows: Sequence[str], columns: Sequence[_Column], values: np.ndarray
) -> Table:
    """From the labels of the rows and columns, and the numbers in the cells."""
    if any(coord == "z" for *_, coord in columns):
        raise InputError(f"{path} holds 3D poses. Use each camera's 2D table.")
    used = {n: column for n, column in enumerate(columns) if column[2] in _COORDS}
    animals = {n: column for n, column in used.items() if column[0] != _LANDMARKS} or used
    if len(set(animals.values())) < len(animals):
        raise InputError(
            f"{path} has a body part's column twice. Keep one model's columns, under "
            "a header row `individuals` if there are several animals."
        )
    individuals, names = (
        {name: n for n, name in enumerate(dict.fromkeys(c[level] for c in animals.values()))}
        for level in (0, 1)
    )
    given = set(animals.values())
    if not given or not all((who, name, axis) in given for who, name, _ in given for axis in "xy"):
        raise ValueError("a body part lacks its x or y column")
    if len(individuals) * len(names) > 10 * len(given):
        raise ValueError("its individuals have different body parts")
    shape = len(rows), len(individuals), len(names), len(_COORDS)
    cells = np.full(shape, [np.nan, np.nan, 1, np.nan], np.float32)
    for n, (individual, name, coord) in animals.items():
        cells[:, individuals[individual], names[name], _COORDS.index(coord)] = values[:, n]
    landmarks = dict.fromkeys(used[n][1] for n in used if n not in animals)
    note = f"the unique body parts {', '.join(landmarks)} are left out" if landmarks else ""
    # A name that a spreadsheet would take for a formula is written after an apostrophe.
    plain = [re.sub(r"^'(?=[=+@-])", "", name) for name in names]
    return Table(rows, plain, cells, {coord for *_, coord in given}, note)


def _poses(path: Path, table: Table) -> Poses2D:
    with parsing(path, _EXPECTED, EXPORT_AGAIN):
        numbers, layout = _frame_numbers(path, table.rows), Layout.listed(table.names)
        found = Poses2D.of_array(path, numbers, table.cells[..., :3], layout)
    found.note = table.note
    return found


def _is_deeplabcut_h5(path: Path) -> bool:
    with open_hdf5(path, _EXPECTED, EXPORT_AGAIN) as file:
        return any("pandas_type" in node.attrs for node in file.values())


def h5_table(path: Path, cure: str = EXPORT_AGAIN) -> Table:
    """The table that pandas stored. None of the pickles in it can run code."""
    with open_hdf5(path, _EXPECTED, cure) as file:
        [group] = (node for node in file.values() if "pandas_type" in node.attrs)
        rows, columns, values = pandas_frame(group)
        columns = [("", *column[1:])[-3:] for column in columns]  # without the scorer
        return _table(path, rows, columns, values)


@POSE_FORMATS.register("DeepLabCut's H5", ".h5", ".hdf5", recognise=_is_deeplabcut_h5)
def read_deeplabcut_h5(path: Path) -> Poses2D:
    """A table of one or several animals, as pandas stored it."""
    return _poses(path, h5_table(path))


def _separator(path: Path) -> str | None:
    """The character beside the name of one of DeepLabCut's header rows, if there is such a row."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).replace(b"\0", b"")  # so that UTF-16 is refused by its name
    word, beside = rb"\b(?:scorer|bodyparts)\b", rb"([,;\t|])"
    found = re.search(rb'(?im)%b[" ]*%b|%b[" ]*%b[" \r]*$' % (word, beside, beside, word), head)
    return (found[1] or found[2]).decode() if found else None


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"a line has over {_LONGEST_LINE:,} characters")
        yield line


def _filled_rows(path: Path, separator: str) -> _Rows:
    """Each row that has any text, with its line number."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(_lines(file), delimiter=separator, skipinitialspace=True)
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield reader.line_num, cells
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8. Save it again, as UTF-8.") from error


def _header(path: Path, lines: _Rows, cure: str) -> tuple[dict[int, _Column], slice, int]:
    """Read up to the row `coords`: the coordinates' columns, the label's, and how many in all."""
    rows: dict[str, list[str]] = {}
    for _, cells in itertools.islice(lines, _MOST_HEADER_ROWS):
        words = [cell.lower() for cell in cells]
        rows |= {level: cells for level in ("individuals", "bodyparts") if level in words}
        if "coords" in words and "bodyparts" in rows:
            break
    else:
        raise InputError(
            f"{path} lacks the header row `{'coords' if 'bodyparts' in rows else 'bodyparts'}`. "
            + cure
        )
    individuals = rows.get("individuals", [""] * len(words))
    columns: dict[int, _Column] = {
        n: (individuals[n], rows["bodyparts"][n], word)
        for n, word in enumerate(words)
        if word in (*_COORDS, "z")
    }
    check_keypoint_count(len({name for _, name, _ in columns.values()}), path)
    first = words.index("coords")  # an image's path takes the unnamed columns after it too
    label = slice(first, next((n for n, word in enumerate(words) if n > first and word), None))
    return columns, label, len(words)


def _number(text: str, separator: str) -> float:
    try:
        return float(text if separator == "," else text.replace(",", "."))
    except ValueError:
        if text.lower() in _MISSING:
            return np.nan
        raise ValueError(f"has {text[:40]!r} in place of a number") from None


def csv_table(path: Path, cure: str = EXPORT_AGAIN) -> Table:
    """The table in a CSV file, with any common separator."""
    with parsing(path, _EXPECTED, cure):
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_BYTES >> 30} GiB. Use a part of it.")
        separator = _separator(path) or ","
        lines = _filled_rows(path, separator)
        columns, label, width = _header(path, lines, cure)
        rows, values = [], array("f")
        for line, cells in lines:
            try:
                # A row may lack its last, empty cells, but it cannot end within a keypoint.
                if len(cells) in columns and columns[len(cells)][2] != "x":
                    raise ValueError("ends within a keypoint")
                if any(cells[width:]):
                    raise ValueError("has more cells than the header")
                cells += [""] * (width - len(cells))
                values.extend(_number(cells[n], separator) for n in columns)
            except ValueError as error:
                raise InputError(
                    f"Line {line} of {path} {error}. Correct or remove that line."
                ) from None
            rows.append("/".join(filter(None, cells[label])))
        table = np.reshape(values, (len(rows), len(columns)))
        return _table(path, rows, list(columns.values()), table)


@POSE_FORMATS.register(
    "DeepLabCut's CSV", ".csv", ".tsv", recognise=lambda path: bool(_separator(path))
)
def read_deeplabcut_csv(path: Path) -> Poses2D:
    """A table of one or several animals, whose rows are frame numbers or numbered images."""
    return _poses(path, csv_table(path))
