"""Reads JSON one object at a time, so that a large cluster's dump is never in memory as parsed values."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.inputs.document import Document
from autoscaler_adapter.model import limits
from autoscaler_adapter.model.yaml_reader import OBJECT_KEYS
from autoscaler_adapter.quantity import MIB

_SPACE = re.compile(r"[ \t\r\n]*")
_WINDOW_STEP = MIB


class NotJsonError(InputError):
    """A syntax error. The text may still be valid YAML."""


class JsonReader:
    """Splits a file's text into Documents: each top-level value, or the items of a List or an array."""

    def __init__(self, file: str, text: str) -> None:
        self._file, self._text = file, text
        self._line, self._position = 1, 0
        self._window, self._window_start = "", -_WINDOW_STEP
        """The text that the decoder may see, so that no value far past the size limit is built."""
        self._repeated_key: str | None = None
        self._decoder = json.JSONDecoder(
            object_pairs_hook=self._mapping,
            parse_int=lambda number: self._number(number, int),
            parse_float=lambda number: self._number(number, float),
            parse_constant=str,
        )

    def documents(self) -> Iterator[Document]:
        while first := self._peek():
            if first == "{":
                yield from self._object()
            else:
                yield from self._items() if first == "[" else [self._item()]

    def _object(self) -> Iterator[Document]:
        """Yields a top-level object or, if it is a List, its items."""
        line, start = self._line, self._position
        members: dict[str, Any] = {}
        listed, items_start, all_have_kinds = 0, (line, start), True
        for _ in self._entries("}"):
            if not isinstance(key := self._value(), str) or self._peek() != ":":
                raise self._syntax_error("Expecting a key and a colon")
            self._move_to(self._position + 1)
            if key in members and key in OBJECT_KEYS:
                raise NotJsonError([Problem(self._file, self._line, key, "duplicate key; keep one")])
            if self._peek() == "[" and key == "items" and str(members.get("kind", "List")).endswith("List"):
                members[key], items_start = [], (self._line, self._position)
                for item in self._items():
                    if _lacks_kind(item):
                        all_have_kinds = False
                    else:
                        yield item
                listed = self._position - items_start[1]
            else:
                members[key] = self._value()
            self._check_size(self._position - start - listed, line)
        kind, end = str(members.get("kind", "List")), (self._line, self._position)
        if not (listed and kind.endswith("List")):
            self._line, self._position = line, start
            yield self._item()
        elif not all_have_kinds:
            # A PodList's items take their kind from the List's, which may come last, so they are read again.
            self._line, self._position = items_start
            for item in filter(_lacks_kind, self._items()):
                item.value["kind"] = kind.removesuffix("List")
                yield item
            self._line, self._position = end

    def _items(self) -> Iterator[Document]:
        return (self._item() for _ in self._entries("]"))

    def _item(self) -> Document:
        line, start = self._line, self._position
        value = self._value()
        text = self._text[start : self._position]
        self._check_size(len(text), line)
        if text.count("{") + text.count("[") > limits.DEPTH and _is_deeper(value, limits.DEPTH):
            raise limits.refusal(self._file, line, limits.TOO_DEEP)
        return Document(self._file, line, value, text, self._repeated_key)

    def _entries(self, closing: str) -> Iterator[None]:
        """Stops at each entry of an array or an object. A List that was cut by hand may end in a comma."""
        self._move_to(self._position + 1)
        while self._peek() != closing:
            yield
            if self._peek() == ",":
                self._move_to(self._position + 1)
            elif self._peek() != closing:
                raise self._syntax_error("Expecting ',' delimiter")
        self._move_to(self._position + 1)

    def _value(self) -> Any:
        start, self._repeated_key = self._position, None
        if not 0 <= start - self._window_start < _WINDOW_STEP:
            # With the newline, a string that the window cuts fails at its end, not at its start.
            self._window = self._text[start : start + limits.JSON_OBJECT_CHARACTERS + 2 * _WINDOW_STEP] + "\n"
            self._window_start = start
        try:
            value, end = self._decoder.raw_decode(self._window, start - self._window_start)
        except RecursionError:
            raise limits.refusal(self._file, self._line, limits.TOO_DEEP) from None
        except json.JSONDecodeError as error:
            self._check_size(self._window_start + error.pos - start, self._line)
            self._move_to(min(self._window_start + error.pos, len(self._text)))
            raise self._syntax_error(error.msg.removesuffix(" at")) from None
        self._move_to(self._window_start + end)
        return value

    def _peek(self) -> str:
        """Skips white space, and returns the next character, or nothing at the end."""
        if space := _SPACE.match(self._text, self._position):
            self._move_to(space.end())
        return self._text[self._position : self._position + 1]

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _syntax_error(self, fault: str) -> NotJsonError:
        line = self._line
        fault = f"{fault}; check commas, quotes and brackets" if self._peek() else "the file ends too early"
        return NotJsonError([Problem(self._file, line, "", f"not valid JSON: {fault}")])

    def _check_size(self, characters: int, line: int) -> None:
        if characters > limits.JSON_OBJECT_CHARACTERS:
            message = f"one object is larger than the limit of {limits.JSON_OBJECT_CHARACTERS // MIB} MiB"
            raise limits.refusal(self._file, line, message)

    def _mapping(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            [(self._repeated_key, _)] = Counter(key for key, _ in pairs).most_common(1)
        return mapping

    def _number(self, text: str, kind: type[float]) -> float:
        if len(text) > limits.NUMBER_CHARACTERS:
            raise limits.refusal(self._file, self._line, limits.NUMBER_TOO_LONG)
        if math.isinf(value := kind(text)):
            raise limits.refusal(self._file, self._line, "a number is past the limit of a 64-bit float")
        return value


def _lacks_kind(item: Document) -> bool:
    return isinstance(item.value, dict) and bool(item.value) and "kind" not in item.value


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
