"""Reads the input files as text, and notices when they change."""

import hashlib
import json
import math
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from charset_normalizer import from_bytes

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.model import limits
from autoscaler_adapter.quantity import MIB

_CHUNK_BYTES = 4 * MIB


def display_name(name: str) -> str:
    """Returns a file's name for messages."""
    return "standard input" if name == "-" else name


class InputFiles:
    """The files given with -f. They can be read again: the content of a pipe is kept for that."""

    def __init__(self, names: Sequence[str | Path]) -> None:
        self.names = tuple(dict.fromkeys(map(str, names)))
        self._streams: dict[str, bytearray] = {}
        self._digests: dict[str, str] = {}
        """For each file, the hash of its last read, or the error that the read gave."""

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
        """Returns whether any file differs from its last read. This call counts as a read."""
        before = dict(self._digests)
        for name in self.names:
            with suppress(InputError):
                self.read(name)
        return self._digests != before

    def _read(self, name: str) -> bytearray:
        file, data = display_name(name), bytearray()
        if name == "-" and sys.stdin is None:
            raise limits.refusal(file, None, "is closed")
        try:
            is_regular = name != "-" and Path(name).is_file()
            _check_size(file, Path(name).stat().st_size if is_regular else 0)
            with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    _check_size(file, len(data) + len(chunk))
                    data += chunk
        except IsADirectoryError:
            raise limits.refusal(file, None, "is a directory; give each file its own -f") from None
        except OSError as error:
            raise limits.refusal(file, None, f"cannot be read: {error.strerror}") from None
        if not is_regular:
            self._streams[name] = data
        return data


def _check_size(file: str, size: int) -> None:
    if size > limits.JSON_BYTES:
        limit = f"{limits.JSON_BYTES // MIB} MiB for JSON and {limits.YAML_BYTES // MIB} MiB for YAML"
        raise limits.refusal(file, None, f"is larger than the size limit, {limit}")


def decode(data: bytes | bytearray) -> str:
    """Returns the text of UTF-8, UTF-16, UTF-32, Windows-1252 or Latin-1 bytes: the first that is valid."""
    # With a real sample, the library ranks encodings by how much the text looks like prose, and takes some
    # passwords and short UTF-8 files for UTF-16. With one byte, validity alone decides.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252", "latin_1"]
    matches = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=encodings, preemptive_behaviour=False
    )
    # Joined files have byte-order marks in the middle too, and may be part UTF-8 and part Windows-1252.
    return str(matches.best()).replace("\ufeff", "").replace("\xef\xbb\xbf", "")
