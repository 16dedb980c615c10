"""Restates a checkpoint in the one form that torch reads safely: a zip with a protocol 2 pickle.

OpenMMLab published many weights in torch's older format, which is no zip archive. Nothing is
unpickled here: instructions are swapped for others, and torch then checks them all.
"""

import io
import pickle
import pickletools
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from torch.serialization import MAGIC_NUMBER, StorageType

_TEXT = {"SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8", "SHORT_BINSTRING", "BINSTRING"}
_BYTES = {"SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"}
# torch has no instruction to fill a set, so sets become lists and tuples.
_SWAPS = dict(
    PROTO=pickle.PROTO + b"\x02",
    EMPTY_SET=pickle.EMPTY_LIST,
    ADDITEMS=pickle.APPENDS,
    FROZENSET=pickle.TUPLE,
)
_LONGEST_NAME = 256


class _Instruction(NamedTuple):
    code: bytes  # with any instruction that memoises its result
    value: Any  # the text or number that it pushes, or the (module, name) of a global


def _text(value: str) -> bytes:
    data = value.encode("utf-8", "surrogatepass")
    return pickle.BINUNICODE + struct.pack("<I", len(data)) + data


def _instructions(file: IO[bytes]) -> list[_Instruction]:
    """Those of the next pickle in `file`, in protocol 2."""
    done: list[_Instruction] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, start in pickletools.genops(file):
        name = opcode.name
        value: Any = argument
        if name == "FRAME":
            continue
        if name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            slot = len(memo) if value is None else value
            code, memo[slot] = done.pop()
            done.append(
                _Instruction(code + pickle.LONG_BINPUT + struct.pack("<I", slot), memo[slot])
            )
            continue
        if name in ("BINGET", "LONG_BINGET"):
            value = memo[value]  # a name's text may have gone into a GLOBAL, so it is repeated
            name = "BINUNICODE" if isinstance(value, str) and len(value) <= _LONGEST_NAME else name
        if name in _TEXT:
            code = _text(value)
        elif name in _BYTES:
            arguments = _text(value.decode("latin1")) + _text("latin1") + pickle.TUPLE2
            code = pickle.GLOBAL + b"_codecs\nencode\n" + arguments + pickle.REDUCE
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            value = value.split(" ") if value else [done.pop(-2).value, done.pop().value]
            code = pickle.GLOBAL + "".join(f"{part[:_LONGEST_NAME]}\n" for part in value).encode()
        else:
            code = _SWAPS.get(name) or file.read(file.tell() - file.seek(start or 0))
        done.append(_Instruction(code, value))
    return done


def _records_of_unzipped(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """The old format is five pickles, and then each storage's length and data."""
    if _instructions(file)[1].value != MAGIC_NUMBER:
        raise ValueError("it does not begin as a checkpoint does")
    _, _, main, keys = (_instructions(file) for _ in range(4))
    widths = {}
    for place, instruction in enumerate(main):
        if instruction.code == pickle.BINPERSID:  # ("storage", type, key, device, length, None)
            kind, key, _, _, view = main[place - 6 : place - 1]
            widths[key.value] = StorageType(kind.value[1]).dtype.itemsize
            main[place - 2] = view._replace(code=view.code.removeprefix(pickle.NONE))
    yield "archive/data.pkl", b"".join(each.code for each in main)
    yield "archive/version", b"3\n"
    for name in (each.value for each in keys if isinstance(each.value, str)):
        [length] = struct.unpack("<q", file.read(8))
        yield f"archive/data/{name}", file.read(length * widths[name])


def _records_of_zipped(archive: zipfile.ZipFile, main: str) -> Iterator[tuple[str, bytes]]:
    for name in archive.namelist():
        data = archive.read(name)
        if name == main:
            data = b"".join(each.code for each in _instructions(io.BytesIO(data)))
        yield name, data


def _zipped(records: Iterator[tuple[str, bytes]]) -> IO[bytes]:
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
        for name, data in records:
            archive.writestr(name, data)
    copy.seek(0)
    return copy


def safely_readable(path: Path) -> Path | IO[bytes]:
    """The checkpoint at `path` if it has that form, or else a copy in memory that has."""
    with path.open("rb") as file:
        if file.peek(2)[:2] != b"PK":
            return _zipped(_records_of_unzipped(file))
        with zipfile.ZipFile(file) as archive:
            [main] = (name for name in archive.namelist() if name.split("/")[1:] == ["data.pkl"])
            with archive.open(main) as opened:
                if opened.read(2) == _SWAPS["PROTO"]:
                    return path
            return _zipped(_records_of_zipped(archive, main))
