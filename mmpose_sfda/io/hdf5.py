"""HDF5 files, opened with h5py alone. pandas and PyTables would run the pickles that they hold."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmpose_sfda.compat.pickles import Unpickler
from mmpose_sfda.errors import InputError
from mmpose_sfda.io.arrays import parsing

MAX_ARRAY_BYTES = 2**31


@contextlib.contextmanager
def open_hdf5(path: Path, expected: str, cure: str) -> Iterator[Any]:
    """Yield the `h5py.File`. Any failure of the block is an error that says what was `expected`."""
    try:
        import h5py
    except ImportError as error:
        raise InputError(
            f"{path} is an HDF5 file, which needs h5py. Install it with "
            "`pip install 'mmpose-sfda[hdf5]'`, or use a CSV file of DeepLabCut's."
        ) from error

    def check(name: str, node: Any) -> None:
        # A small file can declare a huge array. Packaged pictures are never read.
        if not name.startswith("video") and getattr(node, "nbytes", 0) > MAX_ARRAY_BYTES:
            raise InputError(
                f"{path} has an array of over {MAX_ARRAY_BYTES >> 30} GiB. Use a part of it."
            )

    with parsing(path, expected, cure), h5py.File(path, "r") as file:
        file.visititems(check)
        yield file


def texts(values: Any) -> list[str]:
    """The strings in an array of UTF-8 bytes."""
    return [bytes(each).decode() for each in values]


def pandas_frame(group: Any) -> tuple[list[str], list[tuple[str, ...]], np.ndarray]:
    """The row labels, column labels and numbers of a `DataFrame` that `to_hdf` wrote.

    Its columns must have several levels. The levels of a row's label are joined by `/`.
    """

    def unpickled(attribute: bytes) -> Any:
        return Unpickler.read(io.BytesIO(attribute), encoding="utf-8")

    def labels(values: np.ndarray) -> list[str]:
        return texts(values) if values.dtype.kind == "S" else list(map(str, values.tolist()))

    def index(name: str) -> list[tuple[str, ...]]:
        if name in group:
            return [(label,) for label in labels(group[name][()])]
        levels = (
            np.array(labels(group[f"{name}_level{n}"][()]), object)[group[f"{name}_label{n}"][()]]
            for n in range(group.attrs[f"{name}_nlevels"])
        )
        return list(zip(*levels))

    if "table" in group:
        table = group["table"][()]
        blocks = [name for name in table.dtype.names if name.startswith("values_block_")]
        columns = [c for name in blocks for c in unpickled(group["table"].attrs[f"{name}_kind"])]
        if not all(isinstance(level, str) for column in columns for level in column):
            raise ValueError("a column's label is not text")
        rows, values = labels(table["index"]), [table[name] for name in blocks]
    else:
        blocks = [f"block{n}" for n in range(group.attrs["nblocks"])]
        columns = [column for name in blocks for column in index(f"{name}_items")]
        rows = ["/".join(levels) for levels in index("axis1")]
        values = [group[f"{name}_values"][()] for name in blocks]
    if any(block.dtype.kind not in "fiu" for block in values):
        raise ValueError("a column holds something other than numbers")
    return rows, columns, np.concatenate(values, axis=1, dtype=np.float32)
