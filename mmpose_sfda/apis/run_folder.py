"""The folder of a run of `adapt` or `rig train`, which remembers what the run began with."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmpose_sfda.errors import InputError, check_version
from mmpose_sfda.geometry.cameras import Camera
from mmpose_sfda.io.files import locked, read_json, write_json
from mmpose_sfda.io.footage import Footage
from mmpose_sfda.io.index_cache import digest, stamp
from mmpose_sfda.io.results import check_unused, mark_results, read_summary

FORMAT_VERSION = 2
type Record = dict[str, str]  # fingerprints, by what they are of
_SKEW = "the cameras' skew"


def fingerprint(*parts: Any) -> str:
    """Of settings, of the files that any of them name, and of the files of any footage."""

    def state(part: Any) -> Any:
        if isinstance(part, Footage):
            return stamp(clip.path for clip in part.clips)
        if isinstance(part, str | Path) and (path := Path(part).expanduser()).exists():
            return stamp([path]) if path.is_file() else None
        return part

    return digest([state(part) for part in parts])


def skew_record(cameras: Camera) -> Record:
    """The skew's own fingerprint. Runs that were stored without one still resume."""
    return {_SKEW: fingerprint((cameras.skew + 0.0).tolist())}  # the sum has no -0.0


class RunFolder:
    """A new folder; one whose run never got to train; or, with `resume`, one whose run did."""

    def __init__(self, path: str | Path, resume: bool) -> None:
        self.path = Path(path).expanduser()
        self._record = self.path / "inputs.json"
        if not self._record.exists():
            check_unused(self.path)
        elif self.has_begun and not resume:
            raise InputError(
                f"{path} holds another run. Continue it with --resume, or choose another --out."
            )

    @property
    def has_begun(self) -> bool:
        """Whether its run got to train."""
        return any((self.path / name).exists() for name in ("run_config.py", "adapted.pth"))

    def finished(
        self, inputs: Record, as_version_1: Sequence[Record] | None = None
    ) -> dict[str, Any] | None:
        """The summary of its run, if that has ended. A run with other `inputs` is refused.

        Args:
            as_version_1: The records that format version 1 could hold for the same inputs, if
                they are not `inputs`.
        """
        self._check(inputs, as_version_1)
        return read_summary(self.path) if (self.path / "summary.json").exists() else None

    def _check(self, inputs: Record, as_version_1: Sequence[Record] | None) -> None:
        if not self.has_begun:
            return
        before: dict[str, Any] = read_json(self._record)
        check_version(version := before.pop("version", 1), FORMAT_VERSION, self._record)
        unrecorded = {_SKEW} - before.keys()
        differences = (
            [n for n in record | before if n not in unrecorded and before.get(n) != record.get(n)]
            for record in (as_version_1 if version == 1 and as_version_1 else [inputs])
        )
        if changed := min(differences, key=len):
            changed = [name for name in changed if name != _SKEW] or changed  # it is a detail
            raise InputError(
                f"The run in {self.path} began with other inputs: {' and '.join(changed)} "
                "changed. Repeat its command, or choose another --out."
            )

    @contextlib.contextmanager
    def claimed(
        self, inputs: Record, as_version_1: Sequence[Record] | None = None
    ) -> Iterator[Path]:
        """The folder, for this process alone. The arguments are those of `finished`."""
        with locked(mark_results(self.path)):
            self._check(inputs, as_version_1)  # another process may have begun since
            if not self.has_begun:
                for name in ("crops.npz", "labelled.npz"):
                    (self.path / name).unlink(missing_ok=True)
                write_json(self._record, dict(version=FORMAT_VERSION, **inputs))
            yield self.path
