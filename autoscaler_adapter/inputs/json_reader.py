"""Reads JSON one object at a time, so that a large cluster's dump is never in memory as parsed values.

msgspec finds where each object starts and ends. The standard library parses it, as only that can report a
duplicate key.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

import msgspec

from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.inputs import limits
from autoscaler_adapter.inputs.document import Document
from autoscaler_adapter.quantity import MIB


class NotJsonError(InputError):
    """A syntax error or a duplicate key. The text may still be valid YAML."""


class _List(msgspec.Struct):
    items: msgspec.Raw = msgspec.Raw()


class JsonReader:
    """Splits a file's text into Documents: each top-level value, or the items of a List or an array."""

    def __init__(self, file: str, text: str) -> None:
        self._file, self._text = file, text
        self._line, self._position = 1, 0
        # One byte for each character, so that offsets in this copy hold in the text. What Python's JSON
        # allows and msgspec does not (lone surrogates, NaN, Infinity) is overwritten.
        self._ascii = text.encode("ascii", "replace")
        for lax in (b"\\ud", b"\\uD", b"NaN", b"Infinity"):
            self._ascii = self._ascii.replace(lax, b"\\u0" if b"\\" in lax else b"1" * len(lax))
        self._decoder = json.JSONDecoder(
            object_pairs_hook=self._mapping,
            parse_int=lambda number: self._number(number, int),
            parse_float=lambda number: self._number(number, float),
            parse_constant=str,
        )

    def documents(self) -> Iterator[Document]:
        try:
            for start, end in self._values():
                yield from self._top_level(start, end)
        except RecursionError:
            raise limits.refusal(self._file, self._line, limits.TOO_DEEP) from None
        except msgspec.DecodeError as error:
            found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
            line = self._text.count("\n", 0, int(found[2]) if found else None) + 1
            fault = f"{found[1]}; check commas, quotes and brackets" if found else "the file ends too early"
            raise NotJsonError([Problem(self._file, line, "", f"not valid JSON: {fault}")]) from None

    def _values(self) -> list[tuple[int, int]]:
        try:
            return list(self._split(0, len(self._text), array=False))
        except msgspec.DecodeError:
            # A List whose last items were cut by hand ends in a comma. Items are parsed from the text, so
            # it does no harm that this overwrites commas inside the copy's strings too.
            self._ascii = re.sub(rb",(?=\s*+[]}])", b" ", self._ascii)
            return list(self._split(0, len(self._text), array=False))

    def _top_level(self, start: int, end: int) -> Iterator[Document]:
        if self._text[start] == "[":
            yield from map(self._parse, self._texts(start, end))
            return
        self._move_to(start)
        whole = memoryview(self._ascii)[start:end]
        items = memoryview(msgspec.json.decode(whole, type=_List).items if whole[0] == ord("{") else b"")
        if items and items[0] == ord("["):
            first = self._ascii.index(items, start, end)
            last = first + len(items)
            envelope = self._ascii[start:first] + b"[]" + self._ascii[last:end]
            kind = self._parse(envelope.decode()).value.get("kind", "List")
            if str(kind).endswith("List"):
                for item in map(self._parse, self._texts(first, last)):
                    # The API server leaves the kind out of a PodList's items.
                    if isinstance(item.value, dict) and item.value:
                        item.value.setdefault("kind", str(kind).removesuffix("List"))
                    yield item
                return
        yield self._parse(self._text[start:end], limits.DEPTH + 1)

    def _texts(self, start: int, end: int) -> Iterator[str]:
        for first, last in self._split(start, end, array=True):
            self._move_to(first)
            yield self._text[first:last]

    def _split(self, start: int, end: int, *, array: bool) -> Iterator[tuple[int, int]]:
        """Yields the offsets of each item of an array, or else of each of a series of values."""
        span, seen = memoryview(self._ascii)[start:end], count(1)

        class Counted(msgspec.Struct):
            def __post_init__(self) -> None:
                if next(seen) > limits.OBJECTS:
                    raise ValueError

        try:
            if len(span) > limits.JSON_OBJECT_CHARACTERS:  # or countless tiny items would fill the memory
                msgspec.json.Decoder(Counted | list[Counted | None] | None).decode_lines(span)
        except msgspec.ValidationError:
            fault = limits.TOO_MANY_OBJECTS if next(seen) > limits.OBJECTS else "an item is not an object"
            raise limits.refusal(self._file, None, fault) from None
        if array:
            parts = msgspec.json.decode(span, type=list[msgspec.Raw])
        else:
            parts = msgspec.json.Decoder(msgspec.Raw).decode_lines(span)
        if len(parts) > limits.OBJECTS:
            raise limits.refusal(self._file, None, limits.TOO_MANY_OBJECTS)
        start += array
        for part in parts:
            # Only white space and a comma lie between two parts, so the first byte is enough to find one.
            start = self._ascii.index(memoryview(part)[0], start) + len(part)
            yield start - len(part), start

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _parse(self, text: str, depth: int = limits.DEPTH) -> Document:
        if len(text) > limits.JSON_OBJECT_CHARACTERS:
            message = f"one object is larger than the limit of {limits.JSON_OBJECT_CHARACTERS // MIB} MiB"
            raise limits.refusal(self._file, self._line, message)
        try:
            value = self._decoder.decode(text)
        except json.JSONDecodeError as error:
            line = self._line + error.lineno - 1
            raise NotJsonError([Problem(self._file, line, "", f"not valid JSON: {error.msg}")]) from None
        if text.count("{") + text.count("[") > depth and _is_deeper(value, depth):
            raise limits.refusal(self._file, self._line, limits.TOO_DEEP)
        return Document(self._file, self._line, value, text)

    def _mapping(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            message = "duplicate key, in the value that starts on this line; keep one"
            raise NotJsonError([Problem(self._file, self._line, key[:80], message)])
        return mapping

    def _number(self, text: str, kind: type[float]) -> float:
        if len(text) > limits.NUMBER_CHARACTERS:
            raise limits.refusal(self._file, self._line, limits.NUMBER_TOO_LONG)
        if math.isinf(value := kind(text)):
            raise limits.refusal(self._file, self._line, "a number is past the limit of a 64-bit float")
        return value


def _is_deeper(value: Any, depth: int) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)
