"""JSON, one object at a time, so that the dump of a large cluster never has to fit in memory as values."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.inputs import limits
from autoscaler_adapter.inputs.document import Document
from autoscaler_adapter.quantity import MIB

_SPACE = re.compile(r"[ \t\r\n]*")
# So near the end of the text that was read so far, a syntax error may be just a value cut in two.
_LONGEST_TOKEN = 2 * limits.NUMBER_CHARACTERS


class NotJsonError(InputError):
    """The text may still be YAML, whose reader also tells more of a duplicate key."""


class _PastLimitError(Exception):
    pass


class _DuplicateKeyError(Exception):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _DuplicateKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return mapping


def _short(number: str) -> str:
    if len(number) > limits.NUMBER_CHARACTERS:
        raise _PastLimitError(limits.NUMBER_TOO_LONG)
    return number


def _finite(number: str) -> float:
    value = float(_short(number))
    if math.isinf(value):
        raise _PastLimitError("a number is past the limit of a 64-bit float")
    return value


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique,
    parse_int=lambda text: int(_short(text)),
    parse_float=_finite,
    parse_constant=str,
)


class JsonReader:
    """Yields each document, and in place of a List or an array each of its items."""

    def __init__(self, file: str, chunks: Iterator[str]) -> None:
        self._file, self._chunks = file, chunks
        self._text = ""
        self._at = 0
        self._line = 1

    def documents(self) -> Iterator[Document]:
        while start := self._peek():
            if start == "[":
                yield from self._items("")
            elif start == "{":
                yield from self._object()
            else:
                self._not_json("Expecting an object", self._at)

    def _object(self) -> Iterator[Document]:
        """Takes the object key by key, since only reading it tells whether it is a List."""
        line, fields, texts, size, is_list = self._line, dict[str, Any](), list[str](), 0, False
        last_line = line
        for _ in self._members("}"):
            if self._peek() != '"':
                self._not_json("Expecting property name enclosed in double quotes", self._at)
            key = self._value()
            if key.value in fields:
                raise self._duplicate(key.value, line)
            self._take(":")
            kind = fields.get("kind", "List")
            if key.value == "items" and self._peek() == "[" and str(kind).endswith("List"):
                fields["items"], is_list = None, True
                yield from self._items(str(kind).removesuffix("List") if "kind" in fields else None)
                continue
            field = self._value()
            fields[key.value] = field.value
            last_line = field.line if is_list else last_line
            texts.append("\n" * (field.line - last_line) + f"{key.json_text}: {field.json_text}")
            last_line, size = self._line, size + len(texts[-1])
            self._check_size(size, line)
            if len(fields) > limits.SETTINGS_VALUES:
                raise limits.refusal(
                    self._file, line, f"is past the limit of {limits.SETTINGS_VALUES:,} keys"
                )
        if not is_list:
            yield Document(self._file, line, fields, "{" + ",".join(texts) + "}")

    def _items(self, kind: str | None) -> Iterator[Document]:
        """`kind` is what the List says of its items: empty if nothing, None if it has not said yet."""
        for _ in self._members("]"):
            item = self._value()
            # The API server leaves the kind out of a PodList's items.
            if isinstance(item.value, dict) and item.value and "kind" not in item.value:
                if kind is None:
                    message = "is missing; add it, or put the List's own kind before its items"
                    raise NotJsonError([item.problem(("kind",), message)])
                item.value["kind"] = kind
            yield item

    def _members(self, closing: str) -> Iterator[None]:
        self._advance(self._at + 1)
        while self._peek() != closing:
            yield
            if self._peek() != closing:
                self._take(",")
        self._take(closing)

    def _value(self) -> Document:
        self._peek()
        value, end = self._decode()
        document = Document(self._file, self._line, value, text := self._text[self._at : end])
        self._check_size(len(text), self._line)
        if text.count("{") + text.count("[") >= limits.DEPTH and _is_too_deep(value):
            raise limits.refusal(self._file, self._line, limits.TOO_DEEP)
        self._advance(end)
        return document

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if len(self._text) - end > _LONGEST_TOKEN or not self._read_on():
                    return value, end
            except json.JSONDecodeError as error:
                cut = len(self._text) - error.pos < _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not cut or not self._read_on():
                    self._not_json(error.msg.removesuffix(" at").removesuffix(" starting"), error.pos)
            except RecursionError:
                raise limits.refusal(self._file, self._line, limits.TOO_DEEP) from None
            except _PastLimitError as error:
                raise limits.refusal(self._file, self._line, str(error)) from None
            except _DuplicateKeyError as error:
                raise self._duplicate(str(error), self._line) from None

    def _duplicate(self, key: str, line: int) -> InputError:
        message = "duplicate key, in the value that starts on this line; keep one"
        return NotJsonError([Problem(self._file, line, key[:80], message)])

    def _read_on(self) -> bool:
        """Drops what has been taken, and appends a chunk. False at the end of the file."""
        chunk = next(self._chunks, None)
        if chunk is None:
            return False
        self._check_size(len(self._text) - self._at - _LONGEST_TOKEN, self._line)
        self._text, self._at = self._text[self._at :] + chunk, 0
        return True

    def _peek(self) -> str:
        """The next character that is not white space; empty at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._advance(space.end())
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _take(self, character: str) -> None:
        if self._peek() != character:
            self._not_json(f"Expecting {character!r}", self._at)
        self._advance(self._at + 1)

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _check_size(self, characters: int, line: int) -> None:
        if characters > limits.JSON_OBJECT_CHARACTERS:
            message = f"one object is larger than the limit of {limits.JSON_OBJECT_CHARACTERS // MIB} MiB"
            raise limits.refusal(self._file, line, message)

    def _not_json(self, message: str, position: int) -> NoReturn:
        line = self._line + self._text.count("\n", self._at, position)
        ended = not self._text[position:].strip()
        fix = "the file ends too early" if ended else "check the commas, quotes and brackets"
        error = limits.refusal(self._file, line, f"not valid JSON: {message[0].lower()}{message[1:]}; {fix}")
        raise NotJsonError(error.problems)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.DEPTH):
        level = [
            child
            for parent in level
            if type(parent) in (dict, list)
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True
