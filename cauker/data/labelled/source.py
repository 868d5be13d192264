"""A text file on disk or inside a zip, read the same way."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from bs4 import UnicodeDammit

from cauker.errors import InputError

MAX_BYTES = 4 * 2**30
# Tried in this order, unless a byte-order mark says UTF-16.
ENCODINGS = ("utf-8", "windows-1252")


@dataclass(frozen=True)
class Source:
    path: Path
    member: zipfile.ZipInfo | None = None
    """Set when `path` is a zip."""

    def __str__(self) -> str:
        return str(self.path / self.member.filename if self.member else self.path)

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(f"{self}, line {line}: {cause}" if line else f"{self}: {cause}")

    def size(self) -> int:
        try:
            return self.member.file_size if self.member else self.path.stat().st_size
        except OSError as error:
            raise self.error(f"cannot be read ({error.strerror})") from error

    def checksum(self) -> int:
        """The CRC-32 of the content, so a file and its zipped copy agree."""
        return self.member.CRC if self.member else zlib.crc32(self._bytes())

    def lines(self) -> list[tuple[int, str]]:
        """The lines that hold anything, each with its number in the file."""
        text = UnicodeDammit(self._bytes() or b"\n", user_encodings=ENCODINGS).unicode_markup or ""
        # Files joined end to end keep their byte-order marks.
        text = text.replace("\ufeff", "")
        decoded = (re.sub("\r\n?", "\n", text) if "\r" in text else text).split("\n")
        lines = [(at, line) for at, line in enumerate(decoded, 1) if line.strip(' \t,;|"\x1a')]
        if not lines:
            raise self.error("the file is empty")
        return lines

    def _bytes(self) -> bytes:
        if self.size() > MAX_BYTES:
            raise self.error(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB")
        if self.member and self.member.flag_bits & 1:
            raise self.error("the zip has a password. Unzip it, and give the folder instead")
        try:
            if self.member is None:
                return self.path.read_bytes()
            with zipfile.ZipFile(self.path) as archive:
                return archive.read(self.member)
        except (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            raise self.error(f"cannot be read ({error})") from error
