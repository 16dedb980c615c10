"""The pages of a TIFF file, at any depth of pixel, and at the same cost wherever they lie."""

import contextlib
import io
import operator
import re
import struct
import warnings
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2

# What Pillow raises on broken tags.
_DAMAGE = OSError, ValueError, SyntaxError, TypeError, LookupError, OverflowError, struct.error
_CODING = (
    *(Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.Compression, Tag.FillOrder),
    *(Tag.PhotometricInterpretation, Tag.Orientation, Tag.SamplesPerPixel, Tag.RowsPerStrip),
    *(Tag.PlanarConfiguration, Tag.Predictor, Tag.ColorMap, Tag.ExtraSamples, Tag.SampleFormat),
    *(Tag.JPEGTables, Tag.YCbCrSubSampling, Tag.ReferenceBlackWhite),
)


class Page(NamedTuple):
    """One picture in a TIFF file."""

    number: int
    size: tuple[int, int]  # width and height
    strips: list[tuple[int, int]]  # the start and length of each; none if it is in tiles
    coding: dict[int, Any]  # the tags that say how to decode them
    byte_order: bytes
    description: str
    next: int  # where the next page is listed, or 0

    def imagej(self, name: str) -> str:
        """A setting that ImageJ, or a program that writes for it, has stored; or an empty one."""
        found = re.search(rf"^{name}=(.*)$", self.description, re.MULTILINE)
        return found[1] if found and self.description.startswith("ImageJ") else ""

    def alone(self, file: BinaryIO) -> bytes:
        """A TIFF file of only this page of `file`. It is empty if the page is damaged."""
        starts, lengths = zip(*self.strips)
        tags, data = ImageFileDirectory_v2(prefix=self.byte_order), io.BytesIO()
        if max(sum(lengths), *map(sum, self.strips)) > file.seek(0, io.SEEK_END):
            return b""
        with contextlib.suppress(*_DAMAGE):
            tags.update(self.coding)
            tags[Tag.StripByteCounts] = lengths
            tags[Tag.StripOffsets] = tuple(
                accumulate(lengths[:-1], initial=0)
            )  # from the tags' end
            tags.save(data)
            for start, length in zip(starts, lengths):
                file.seek(start)
                data.write(file.read(length))
            return data.getvalue()
        return b""


def is_tiff(path: str | Path) -> bool:
    """Whether it is named as a TIFF file."""
    return Path(path).suffix.lower() in (".tif", ".tiff")


def _page(number: int, tags: ImageFileDirectory_v2) -> Page:
    width, height = (operator.index(tags[side]) for side in (Tag.ImageWidth, Tag.ImageLength))
    columns = (
        map(operator.index, tags.get(t, ())) for t in (Tag.StripOffsets, Tag.StripByteCounts)
    )
    coding = {int(tag): tags[tag] for tag in _CODING if tag in tags}
    text = str(tags.get(Tag.ImageDescription, ""))
    return Page(number, (width, height), [*zip(*columns)], coding, tags.prefix, text, tags.next)


def tiff_pages(path: str | Path) -> Iterator[Page]:
    """Each page that is listed, up to any damage."""
    with contextlib.suppress(*_DAMAGE), open(path, "rb") as file:
        head, seen = file.read(16), {0}
        head = head if 43 in head[2:4] else head[:8]  # 43 marks BigTIFF
        start = ImageFileDirectory_v2(head).next
        while start not in seen:
            file.seek(start)
            with warnings.catch_warnings(action="ignore"):  # Pillow's, on a page that is cut off
                (tags := ImageFileDirectory_v2(head)).load(file)
                page = _page(len(seen) - 1, tags)
            yield page
            seen.add(start)
            start = page.next
