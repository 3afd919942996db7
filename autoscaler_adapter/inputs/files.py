"""The bytes of the input files, and their text in whatever encoding they were saved."""

import codecs
import hashlib
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.inputs import limits
from autoscaler_adapter.quantity import MIB

_CHUNK_BYTES = 4 * MIB
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def display_name(name: str) -> str:
    return "standard input" if name == "-" else name


class InputFiles:
    """Reads files as often as asked. What can be read only once, such as a pipe, is kept."""

    def __init__(self, names: Sequence[str | Path]) -> None:
        self.names = tuple(dict.fromkeys(map(str, names)))
        self._streams: dict[str, bytearray] = {}
        self._digests: dict[str, str] = {}
        """Of the bytes that were last read, or else why there were none."""

    def read(self, name: str) -> bytearray:
        if name in self._streams:
            return self._streams[name]
        try:
            data = self._read(name)
        except InputError as error:
            self._digests[name] = str(error)
            raise
        self._digests[name] = hashlib.sha256(data).hexdigest()
        return data

    def changed(self) -> bool:
        """Since they were last read, or this was last asked."""
        before = dict(self._digests)
        for name in self.names:
            with suppress(InputError):
                self.read(name)
        return self._digests != before

    def _read(self, name: str) -> bytearray:
        try:
            if name == "-":
                if sys.stdin is None:
                    raise limits.refusal(display_name(name), None, "is closed")
                self._streams[name] = _read_bounded(name, cast(BufferedIOBase, sys.stdin.buffer))
                return self._streams[name]
            with Path(name).open("rb") as file:
                status = os.fstat(file.fileno())
                _check_size(name, status.st_size)
                data = _read_bounded(name, file)
        except IsADirectoryError:
            raise limits.refusal(name, None, "is a directory; give each file its own -f") from None
        except OSError as error:
            raise limits.refusal(display_name(name), None, f"cannot be read: {error.strerror}") from None
        if not stat.S_ISREG(status.st_mode):
            self._streams[name] = data
        return data


def _read_bounded(name: str, file: BufferedIOBase) -> bytearray:
    data = bytearray()
    while chunk := file.read(_CHUNK_BYTES):
        _check_size(name, len(data) + len(chunk))
        data += chunk
    return data


def _check_size(name: str, size: int) -> None:
    if size > limits.JSON_BYTES:
        limit = f"{limits.JSON_BYTES // MIB} MiB for JSON and {limits.YAML_BYTES // MIB} MiB for YAML"
        raise limits.refusal(display_name(name), None, f"is larger than the size limit, {limit}")


def text_chunks(file: str, data: bytes | bytearray) -> Iterator[str]:
    """The text, a few MiB at a time, with no byte-order marks: joined files have them in the middle too."""
    encoding = _encoding(data)
    decoder = codecs.getincrementaldecoder(encoding)()
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        try:
            text = decoder.decode(chunk, final=start + _CHUNK_BYTES >= len(data))
        except UnicodeError:
            if encoding != "utf-8":
                message = f"starts as {encoding.upper()} and does not go on so; save it as UTF-8"
                raise limits.refusal(file, None, message) from None
            # What is not UTF-8 is nearly always a comment saved by a Windows editor.
            decoder = codecs.getincrementaldecoder("cp1252")("replace")
            text = decoder.decode(chunk.replace(codecs.BOM_UTF8, b""))
        yield text.replace("\ufeff", "")


def _encoding(data: bytes | bytearray) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, the zero bytes beside the first two ASCII characters tell.
    zeros = [index for index, byte in enumerate(data[:4]) if byte == 0]
    return "utf-16-le" if zeros == [1, 3] else "utf-16-be" if zeros == [0, 2] else "utf-8"
