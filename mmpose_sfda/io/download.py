"""Finds a download under `data_root`, or says what was expected there."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mmpose_sfda.errors import MissingDataError
from mmpose_sfda.io.files import absent_files


@dataclass(frozen=True)
class Download:
    """Where a data set comes from, and how it lies on disk."""

    name: str
    origin: str
    folders: tuple[str, ...]  # what its folder may be called
    layout: str  # under the first of those

    def find(self, data_root: Path, *markers: str) -> Path:
        """The first of `markers` that exists in the data set's folder, or in `data_root` itself."""
        for marker in markers:
            for folder in (*self.folders, ""):
                if (data_root / folder / marker).exists():
                    return data_root / folder / marker
        raise self.missing(data_root, f"{data_root / self.folders[0] / markers[0]} does not exist")

    def require(self, data_root: Path, files: Iterable[str | Path]) -> None:
        """Stop unless every one of `files` is there."""
        if absent := absent_files(files):
            raise self.missing(
                data_root, f"{len(absent)} file(s) are missing or empty, such as {absent[0]}"
            )

    def missing(self, data_root: Path, cause: str) -> MissingDataError:
        """The error to raise."""
        layout = textwrap.indent(textwrap.dedent(self.layout).strip(), "    ")
        return MissingDataError(
            f"{self.name} is missing or incomplete: {cause}. The expected layout is\n"
            f"  {data_root / self.folders[0]}/\n{layout}\n"
            f"Get it from {self.origin}. If you keep your data elsewhere than {data_root}, "
            "add: --cfg-options data_root=DIR"
        )
