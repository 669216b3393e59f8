"""Reading text that may be compressed, a block of whole rows at a time."""

import codecs
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, TypeVar

from femtolab.errors import InputError
from femtolab.packed import unpacked

T = TypeVar("T")

BLOCK_BYTES = 2**23
LONGEST_ROW = 2**16


@dataclass(frozen=True)
class Text:
    name: str  #: of the file, and of the member in a zip archive
    data: bytes
    is_first: bool  #: line numbers start again
    bytes_read: int  #: of the file on disk


def text_blocks(path: Path, size: int = BLOCK_BYTES) -> Iterator[Text]:
    """Plain, gzip, bzip2 or zip, told by the content."""
    with path.open("rb") as raw:
        try:
            for name, opened in _streams(raw, path.name):
                with opened as stream:
                    for index, data in enumerate(_whole_rows(stream, name, size)):
                        yield Text(name, data, index == 0, raw.tell())
        except (EOFError, OSError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
            raise InputError(f"{path.name} is damaged or cut short: {error}") from None


def first_rows(path: Path) -> list[bytes]:
    with closing(text_blocks(path, 4096)) as blocks:  # type: ignore[type-var]
        return next((text.data.splitlines() for text in blocks), [])


def _streams(raw: BufferedReader, name: str) -> Iterator[tuple[str, Any]]:
    if raw.peek(4).startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(raw)
        members = [m for m in archive.namelist() if not m.endswith("/") and not Path(m).name.startswith(".")]
        for member in [m for m in members if m.lower().endswith(".par")] or members:
            yield f"{member} in {name}", archive.open(member)
    else:
        yield name, unpacked(raw, name)


def _whole_rows(stream: IO[bytes], name: str, size: int) -> Iterator[bytes]:
    rest = stream.read(3).removeprefix(codecs.BOM_UTF8)
    while block := stream.read(size):
        # A final CR may be the first half of a CRLF.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if end:
            yield rest + memoryview(block)[:end]
        rest = block[end:] if end else rest + block
        if len(rest) > LONGEST_ROW:
            raise InputError(f"{name} has a row of over {LONGEST_ROW:,} characters, so it is no line list.")
    if rest:
        yield rest + b"\n"


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
