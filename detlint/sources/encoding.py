"""Bytes to characters, by the rules of each kind of file."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

from detlint.errors import SourceError
from detlint.sources.lexing import python_comments

# UTF-32 first: its little-endian mark starts like that of UTF-16.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CODING_LINE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_SURROGATE = "[\ud800-\udfff]"


class Decoded(NamedTuple):
    # With the file's own line ends, and bytes that are not valid as lone surrogates.
    characters: str
    encoding: str
    bom: bytes


def decode_text(data: bytes) -> Decoded:
    """For CUDA, JSON and configuration: a byte order mark decides, else UTF-8 with stray bytes tolerated."""
    bom, encoding = _byte_order_mark(data)
    try:
        characters = data[len(bom) :].decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
    except UnicodeError as error:
        raise SourceError(f"it is not valid {encoding.upper()}, which its byte order mark announces") from error
    if "\0" in characters:
        raise SourceError("it holds null bytes: binary data, or UTF-16 without a byte order mark")
    return Decoded(characters, encoding, bom)


def decode_python(data: bytes) -> Decoded:
    bom, encoding = _byte_order_mark(data)
    if encoding != "utf-8":
        raise SourceError(f"it is saved as {encoding[:6].upper()}, which Python does not read; save it as UTF-8")
    if b"\0" in data:
        raise SourceError("it holds null bytes: binary data, or UTF-16 without a byte order mark")
    body = data[len(bom) :]
    if declared := _CODING_LINE.match(body):
        encoding = _codec(declared[1].decode("ascii"))
    if bom and encoding != "utf-8":
        raise SourceError(f"it starts with a UTF-8 byte order mark, but its coding line says {encoding}")
    try:
        return Decoded(body.decode(encoding), encoding, bom)
    except UnicodeDecodeError as error:
        if encoding == "utf-8":
            return Decoded(_with_stray_bytes_in_comments(body), encoding, bom)
        line = len(re.findall(rb"\r\n|\r|\n", body[: error.start])) + 1
        raise SourceError(f"it is not valid {encoding}, which its coding line announces", line) from error
    except (LookupError, ValueError) as error:
        raise SourceError(f"its coding line names {encoding}, which is not an encoding for source text") from error


def encode_text(text: str) -> bytes:
    """Bytes that decode to `text`, whatever its coding line says."""
    data = text.removeprefix("\ufeff").encode("utf-8", "replace")
    while declared := _CODING_LINE.match(data):
        data = declared[0].replace(b"coding", b"CODING") + data[declared.end() :]
    return data


def plain_text(characters: str) -> str:
    """Line ends as "\\n", and one replacement character for each stray byte."""
    if "\r" in characters:
        characters = characters.replace("\r\n", "\n").replace("\r", "\n")
    return characters if characters.isascii() else re.sub(_SURROGATE, "\ufffd", characters)


def _byte_order_mark(data: bytes) -> tuple[bytes, str]:
    return next((entry for entry in _BYTE_ORDER_MARKS if data.startswith(entry[0])), (b"", "utf-8"))


def _codec(name: str) -> str:
    # Python drops suffixes such as Emacs's `-unix` from these.
    known = re.match(r"(utf-8|latin-1|iso-8859-1|iso-latin-1)(-|$)", name.lower().replace("_", "-"))
    try:
        return codecs.lookup(known[1].replace("iso-latin", "latin") if known else name).name
    except LookupError as error:
        raise SourceError(f"its coding line names an unknown encoding, {name}") from error


def _with_stray_bytes_in_comments(body: bytes) -> str:
    """Python imports a file whose only invalid bytes are in comments."""
    characters = body.decode("utf-8", "surrogateescape")
    text = re.sub("\r\n?", "\n", characters)
    code_start = 0
    for code_end, comment_end in [*python_comments(text), (len(text), len(text))]:
        if stray := re.compile(_SURROGATE).search(text, code_start, code_end):
            at = stray.start()
            raise SourceError(
                f"byte 0x{ord(stray[0]) & 0xFF:02x} is not valid UTF-8; save the file as UTF-8 or add a coding line",
                text.count("\n", 0, at) + 1,
                at - text.rfind("\n", 0, at),
            )
        code_start = comment_end
    return characters
