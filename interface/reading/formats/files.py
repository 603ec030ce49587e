"""What all formats share: the limit on size, and the step from bytes to text."""

import codecs
import gzip
from pathlib import Path

from epicurus.models.errors import EpicurusError

MOST_BYTES = 100_000_000

_USUAL_ENCODING = "windows-1252"
_ANY_BYTES = "latin-1"
"""Decodes everything, so that the library never goes on to guess. A file that gets this far is refused."""


def check_size(path: Path, size: int) -> None:
    """Refuse a file whose contents take more than `MOST_BYTES`."""
    if size > MOST_BYTES:
        raise EpicurusError(
            f"{path.name} holds more than {MOST_BYTES // 10**6} MB, the limit for files: "
            "take a sample of its rows, or load it yourself and call epicurus.infer"
        )


def read_utf8(path: Path, encoding: str | None) -> tuple[bytes, list[str]]:
    """A file's text in UTF-8, with "\\n" for every line end, and a note if its encoding had to be assumed.

    UTF-8 is what Arrow reads, and a Python string would take up to four bytes a character.
    """
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    check_size(path, len(data))
    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        raise EpicurusError(f"{path.name} is empty")
    if encoding is None and data.isascii() and b"\0" not in data:
        return _with_line_feeds(data), []
    from bs4 import UnicodeDammit  # It takes a while to import.

    assumed = _USUAL_ENCODING if encoding is None else _standard_name(encoding)
    # Valid UTF-8 is UTF-8 even if another encoding is named, which may be that of another file. But bytes below 128
    # are valid whatever they stand for, and some encodings use no others.
    encodings = [assumed] if encoding is not None and data.isascii() else ["utf-8", assumed]
    decoded = UnicodeDammit(data, user_encodings=[*encodings, _ANY_BYTES])
    text = decoded.markup if decoded.original_encoding == "utf-8" else (decoded.unicode_markup or "").encode()
    if decoded.original_encoding in (None, _ANY_BYTES) or b"\0" in text:
        raise EpicurusError(
            f"{path.name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}{_where_nul(text)}: "
            "save it as CSV in UTF-8, or name its encoding with --encoding"
        )
    notes = []
    if encoding is None and decoded.original_encoding == assumed:
        notes.append(f"{path.name} is not in UTF-8, and was read as Windows-1252 (--encoding names another)")
    elif decoded.original_encoding == "utf-8" != assumed and encoding is not None:
        notes.append(f"{path.name} is in UTF-8, and was read so in spite of --encoding")
    return _with_line_feeds(text), notes


def _with_line_feeds(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _where_nul(text: bytes) -> str:
    if b"\0" not in text:
        return ""
    line = text.count(b"\n", 0, text.index(b"\0")) + 1
    return f" (line {line} has a NUL character)"


def _standard_name(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError:
        raise EpicurusError(f"there is no encoding {encoding!r}: use a name such as cp1251 or shift_jis") from None
