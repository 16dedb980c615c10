"""`summary.json`, the last file that each command writes."""

import json
from pathlib import Path
from typing import Any

from mmpose_sfda.errors import check_version
from mmpose_sfda.io.files import read_json, write_text

FORMAT_VERSION = 1


def write_summary(folder: Path, summary: dict[str, Any]) -> dict[str, Any]:
    """Write it, and return its contents."""
    summary = dict(version=FORMAT_VERSION, **summary)
    write_text(folder / "summary.json", json.dumps(summary, indent=1))
    return summary


def read_summary(folder: Path) -> dict[str, Any]:
    """Its contents."""
    summary = read_json(folder / "summary.json")
    check_version(summary["version"], FORMAT_VERSION, folder / "summary.json")
    return summary
