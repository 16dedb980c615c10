"""Tables of file formats, to which any Python file can add one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mmpose_sfda.errors import InputError, check_choice


@dataclass(frozen=True)
class Format[Contents]:
    """One file format: its name, how it is recognised, its reader and perhaps its writer."""

    name: str
    read: Callable[..., Contents]
    suffixes: tuple[str, ...] = ()
    recognise: Callable[[Path], bool] | None = None
    write: Callable[..., None] | None = None

    def matches(self, path: Path) -> bool:
        """Whether `path` ends in one of the suffixes, if there are any, and is recognised."""
        if self.suffixes and not path.name.lower().endswith(self.suffixes):
            return False
        return self.recognise is None or bool(self.recognise(path))

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(self.suffixes)})" if self.suffixes else self.name


class FormatTable[Contents]:
    """The formats of one kind of file, each of whose readers returns `Contents`.

    The format that was registered last is tried first, so a user's own comes before ours.

    Example:
        >>> NOTES = FormatTable[str]("note")
        >>> @NOTES.register("Plain text", ".txt")
        ... def read_plain(path):
        ...     return path.read_text()
        >>> NOTES.find(Path("monday.TXT")).name
        'Plain text'
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._formats: dict[str, Format[Contents]] = {}

    def register[**Arguments](
        self,
        name: str,
        *suffixes: str,
        recognise: Callable[[Path], bool] | None = None,
        write: Callable[..., None] | None = None,
    ) -> Callable[[Callable[Arguments, Contents]], Callable[Arguments, Contents]]:
        """A decorator that makes a function the reader of the format `name`.

        Args:
            name: Shown to users. A format that had this name is replaced.
            suffixes: How the files' names end, in any letter case. With none, any path may
                match, a folder too.
            recognise: Tells this format from others with the same suffix. It is also given
                their files, and must answer False for those.
            write: Takes a path and what to write there.
        """
        if not suffixes and recognise is None:
            raise InputError(f"The format {name} would match any file. Give it a suffix.")
        endings = tuple(suffix.lower() for suffix in suffixes)

        def add(read: Callable[Arguments, Contents]) -> Callable[Arguments, Contents]:
            self._formats.pop(name, None)
            self._formats[name] = Format(name, read, endings, recognise, write)
            return read

        return add

    def match(self, path: Path) -> Format[Contents] | None:
        """The format of `path`, if it has one of these."""
        return next((each for each in reversed(self._formats.values()) if each.matches(path)), None)

    def find(self, path: Path) -> Format[Contents]:
        """The format of `path`. If it has none of these, the error lists them."""
        if (found := self.match(path)) is None:
            raise InputError(f"{path} is no {self.kind} that is read. Use one of: {self}.")
        return found

    def __getitem__(self, name: str) -> Format[Contents]:
        check_choice(f"{self.kind} format", name, self._formats)
        return self._formats[name]

    def __iter__(self) -> Iterator[Format[Contents]]:
        return iter(self._formats.values())

    def __str__(self) -> str:
        return ", ".join(sorted(map(str, self), key=str.casefold))
