"""Finds, without parsing, the objects of a large file that may break a limit, so that they are read first.

Reading the largest legal file takes longer than a refusal should. This only puts things in order: the
readers judge each suspect, and meet whatever is missed here in its turn.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import count, islice, pairwise

import msgspec

from autoscaler_adapter.inputs import limits
from autoscaler_adapter.quantity import MIB

LARGE_BYTES = 4 * MIB
# About a second of reading each. Harmless suspects can be many, as where every object has an anchor.
_JSON_BUDGET, _YAML_BUDGET = 2 * limits.JSON_OBJECT_CHARACTERS, 2 * MIB
_LONG_OBJECT = 2 * limits.SETTINGS_VALUES
_YAML_START = re.compile(rb"\n(?=---|- )")
_JSON_START = re.compile(rb"\n(?=\{)")
_TOP_LEVEL_KEY = re.compile(rb"\n[a-zA-Z]")
_MANY_REPLICAS = re.compile(rb"""(?:replicas|parallelism)["']?: *["']?[0-9]{6}""")
_NUMBERS_AS_ZEROS = bytes.maketrans(b"123456789.eE+-_", b"0" * 15)
_DASHES_AS_SPACES = bytes.maketrans(b"-?", b"  ")
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_FAIRLY_DEEP = limits.DEPTH // 2


def suspects(file: str, data: bytearray, *, is_json: bool) -> Iterator[tuple[int, bytearray]]:
    """Each with the number of lines before it. The last come first, as reading reaches them latest."""
    budget = _JSON_BUDGET if is_json else _YAML_BUDGET
    spans = (_items(file, data) or _cut_at(_JSON_START, data)) if is_json else _cut_at(_YAML_START, data)
    lines, counted_to = data.count(b"\n"), len(data)
    for start, end in reversed(spans):
        piece = data[start : min(end, start + budget)]
        if piece.startswith(b"- ") and (after_the_list := _TOP_LEVEL_KEY.search(piece)):
            del piece[after_the_list.start() :]
        if _is_suspect(piece) or (not is_json and _is_suspect_yaml(piece)):
            lines, counted_to = lines - data.count(b"\n", start, counted_to), start
            yield lines, piece
            budget -= len(piece)
            if budget <= 0:
                return


def _cut_at(starts: re.Pattern[bytes], data: bytearray) -> list[tuple[int, int]]:
    cuts = (match.end() for match in islice(starts.finditer(data), limits.OBJECTS))
    return list(pairwise([0, *cuts, len(data)]))


def _items(file: str, data: bytearray) -> list[tuple[int, int]]:
    """Of a JSON List or array. Empty where the file is anything else."""
    numbers = count(1)

    class Counted(msgspec.Struct):
        def __post_init__(self) -> None:
            if next(numbers) > limits.OBJECTS:
                raise ValueError

    text = memoryview(data)[len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8) :]
    try:
        _decoded(text, Counted)  # Or a file of nothing but tiny items would fill the memory.
        items = _decoded(text, msgspec.Raw)
    except RecursionError:
        raise limits.refusal(file, None, limits.TOO_DEEP) from None
    except (msgspec.MsgspecError, ValueError):
        return []
    spans, end = list[tuple[int, int]](), 0
    for item in items:
        start = data.find(b"{", end) if spans else data.find(item)
        spans.append((start, end := start + len(item)))
    return spans


def _decoded(text: memoryview, item: type) -> list[msgspec.Raw]:
    items = list[item]  # type: ignore[valid-type]
    found = msgspec.json.decode(text, type=items | msgspec.defstruct("List", [("items", items)]))
    return found if isinstance(found, list) else list(found.items)


def _is_suspect(piece: bytearray) -> bool:
    return (
        len(piece) > _LONG_OBJECT
        or b"0" * limits.NUMBER_CHARACTERS in piece.translate(_NUMBERS_AS_ZEROS)
        or ((b"replicas" in piece or b"parallelism" in piece) and bool(_MANY_REPLICAS.search(piece)))
        or _has_deep_brackets(piece)
    )


def _is_suspect_yaml(piece: bytearray) -> bool:
    return (b"&" in piece and b"*" in piece) or b" " * _FAIRLY_DEEP in piece.translate(_DASHES_AS_SPACES)


def _has_deep_brackets(piece: bytearray) -> bool:
    brackets = piece.translate(_ONE_KIND_OF_BRACKET, _ALL_BUT_BRACKETS)
    for depth in range(_FAIRLY_DEEP):
        if depth + brackets.count(b"[") < _FAIRLY_DEEP:
            return False
        brackets = brackets.replace(b"[]", b"")
    return True
