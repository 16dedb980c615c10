"""Which of a file's or a detector's categories the pose model is for."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from mmdet.datasets import CocoDataset

from mmpose_sfda.errors import InputError
from mmpose_sfda.io.boxes import BoxFile

_ONLY_CLASS = ("0", "1")  # the id that a detector of one class gives, and COCO's of people
_NO_PEOPLE = set(CocoDataset.METAINFO["classes"]) - {"person"}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(list(names)[:100])


class CategoryChoice:
    """The categories that a user asked for, to be found in each source of boxes in turn.

    Args:
        wanted: Names, in any letter case, or ids. With none, a model of people takes `person`.
        human: Whether the model is one of people.
    """

    def __init__(self, wanted: Sequence[str] | None, human: bool) -> None:
        self.wanted, self.human = {each.casefold(): each for each in wanted or ()}, human
        self._found: set[str] = set()
        self._offers: list[str] = []

    def of_file(self, file: BoxFile) -> set[str]:
        """The ids of the chosen categories, in a file of boxes."""
        names = {kind: name.casefold() for kind, name in file.categories.items()}
        listed = [f"{file.categories[k]} ({k})" if k in names else k for k in file.used]
        self._offers.append(f"{file.path} has boxes of the categories {_listed(listed)}")
        only = next(iter(file.used)) if len(file.used) == 1 else None
        asked = self.wanted or (["person"] if self.human and "person" in names.values() else [])
        chosen = set()
        for word in asked:
            kinds = {kind for kind, name in names.items() if name == word}
            kinds = kinds or {kind for kind in (*names, *file.used) if kind.casefold() == word}
            if only in _ONLY_CLASS and only not in names and not word.isdecimal():
                kinds = {only} if len(asked) == 1 else kinds
            self._found |= {word} if kinds else set()
            chosen |= kinds & set(file.used)
        if only and not asked and not (self.human and names.get(only) in _NO_PEOPLE):
            return {only}
        return chosen or self._refuse("" if names else " and its id")

    def of_detector(self, classes: Sequence[str], config: str | Path) -> list[int]:
        """The indices of the chosen `classes`. A number is no name: COCO counts them otherwise."""
        self._offers.append(f"{config} has the categories {_listed(classes)}")
        names = [name.casefold() for name in classes]
        if not self.wanted and len(names) == 1 and not (self.human and names[0] in _NO_PEOPLE):
            return [0]
        asked = set(self.wanted or (["person"] if self.human else []))
        self._found |= asked & set(names)
        return [i for i, name in enumerate(names) if name in asked] or self._refuse(", by name")

    def check_all_found(self) -> None:
        """Stop if a category that was asked for is in none of the sources."""
        unknown = [word for key, word in self.wanted.items() if key not in self._found]
        if unknown and self._offers:
            raise InputError(
                f"There is no category {' or '.join(map(repr, unknown))}: "
                f"{'; '.join(self._offers)}. Correct --category."
            )

    def _refuse(self, how: str) -> NoReturn:
        asked = f", and none of {' or '.join(self.wanted.values())}" if self.wanted else ""
        raise InputError(
            f"{self._offers[-1]}{asked}. Say which of them the pose model is for, with "
            f"--category{how}."
        )
