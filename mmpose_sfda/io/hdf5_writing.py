"""Writes the HDF5 files of DeepLabCut and SLEAP so that a full disk is an ordinary `OSError`.

Left to meet one itself, PyTables closes a cut file without a word, and h5py crashes the process.
"""

import warnings
from pathlib import Path
from typing import Any

from mmpose_sfda.io.files import atomic

_BLOCK = 1 << 20
# More than a SLEAP file takes: in all, for a frame or a body, for a keypoint, and for a letter.
_BASE_BYTES, _ROW_BYTES, _POINT_BYTES, _LETTER_BYTES = 1 << 17, 128, 48, 12


def write_pandas_table(path: Path, table: Any) -> None:
    """Store a `DataFrame` under DeepLabCut's key. The file is made in memory first."""
    import pandas as pd

    in_memory = dict(driver="H5FD_CORE", driver_core_backing_store=0)
    with atomic(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "serializing objects")  # as under DeepLabCut itself
        with pd.HDFStore(scratch, "w", **in_memory) as store:
            store.put("df_with_missing", table)
            scratch.write_bytes(store.root._v_file.get_file_image())


def write_sleap_project(path: Path, project: Any) -> None:
    """Save sleap-io's `Labels`. It writes only to a path, so the space is tried out first."""
    import sleap_io as sio

    bodies = sum(len(frame.instances) for frame in project.labeled_frames)
    size = _BASE_BYTES + _ROW_BYTES * (len(project.labeled_frames) + len(project.tracks) + bodies)
    size += _POINT_BYTES * bodies * len(project.skeleton.nodes)
    size += _LETTER_BYTES * sum(len(str(video.filename)) for video in project.videos)
    with atomic(path) as scratch:
        with scratch.open("wb") as file:
            file.writelines(bytes(min(_BLOCK, left)) for left in range(size, 0, -_BLOCK))
        scratch.unlink()
        sio.save_slp(project, str(scratch), verbose=False)
