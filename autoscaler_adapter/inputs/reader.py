"""A file's bytes to its objects, whether it is JSON or YAML, with Lists opened."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from autoscaler_adapter.errors import InputError, Problem
from autoscaler_adapter.inputs import limits
from autoscaler_adapter.inputs.document import Document
from autoscaler_adapter.inputs.files import text_chunks
from autoscaler_adapter.inputs.json_reader import JsonReader, NotJsonError
from autoscaler_adapter.inputs.yaml_reader import YamlList, YamlMap, read_yaml
from autoscaler_adapter.quantity import MIB

# Up to this size, what only looks like JSON (flow style, comments, `---`) gets a second try as YAML.
_SECOND_TRY_BYTES = 8 * MIB
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"|\s*\[\s*[\]\[]|\s*\{\s*\}')
_ENTRY_MARKS = ("\n", "\x85", "\u2028", "\u2029", ",", "- ", "? ", "[", "{")
_MARKDOWN_FENCE = re.compile(r"^```[a-zA-Z]* *$", re.MULTILINE)
_PASTED_SPACES = re.compile("(?:^|(?<=[:-]))[ \u00a0]+", re.MULTILINE)
_COMMENTED_JSON_START = re.compile(r"\s*(?://|[{\[])")
_JSON_COMMENT = re.compile(r"^[ \t]*//.*", re.MULTILINE)


def is_blank(file: str, data: bytes | bytearray) -> bool:
    return all(not chunk.strip() for chunk in text_chunks(file, data))


def read_documents(
    file: str, data: bytes | bytearray, report: Callable[[Problem], None]
) -> Iterator[Document]:
    """Raises InputError where reading cannot go on."""
    for document in _top_level(file, data, report):
        yield from _opened(document)


def check_object_count(file: str, data: bytes | bytearray) -> None:
    """Counts ahead, since reading up to the limit would make for a slow refusal."""
    if data.count(b'"metadata"' if is_json(file, data) else b"metadata:") > limits.OBJECTS:
        raise limits.refusal(file, None, limits.TOO_MANY_OBJECTS)


def _top_level(file: str, data: bytes | bytearray, report: Callable[[Problem], None]) -> Iterator[Document]:
    if not is_json(file, data):
        return _yaml(file, data, report)
    documents = JsonReader(file, text_chunks(file, data)).documents()
    if len(data) > _SECOND_TRY_BYTES:
        return documents
    try:
        return iter(_at_most_the_limit(documents))
    except NotJsonError as not_json:
        try:
            return iter(_at_most_the_limit(_yaml(file, data, report)))
        except InputError:
            raise not_json from None


def is_json(file: str, data: bytes | bytearray) -> bool:
    return bool(_JSON_START.match(next(text_chunks(file, data), "")))


def _at_most_the_limit(documents: Iterator[Document]) -> list[Document]:
    """One more than the limit is enough for the caller to refuse the file."""
    return list(islice(documents, limits.OBJECTS + 1))


def _yaml(file: str, data: bytes | bytearray, report: Callable[[Problem], None]) -> Iterator[Document]:
    fix = "use JSON (kubectl get -o json)"
    if len(data) > limits.YAML_BYTES:
        raise limits.refusal(
            file, None, f"is past YAML's size limit of {limits.YAML_BYTES // MIB} MiB; {fix}"
        )
    text = "".join(text_chunks(file, data)).replace("\r\n", "\n").replace("\r", "\n")
    if sum(map(text.count, _ENTRY_MARKS)) > limits.YAML_ENTRIES:
        raise limits.refusal(file, None, f"is past YAML's limit of {limits.YAML_ENTRIES:,} entries; {fix}")
    for value, line in read_yaml(file, _without_paste_marks(text), report):
        yield Document(file, line, value)


def _without_paste_marks(text: str) -> str:
    """Drops what web pages and editors add. Every line keeps its number."""
    text = _MARKDOWN_FENCE.sub("---", text.rstrip("\x1a\0"))
    if "\u00a0" in text:
        text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    if "//" in text and _COMMENTED_JSON_START.match(text):
        text = _JSON_COMMENT.sub("", text)
    return text


def _opened(document: Document) -> Iterator[Document]:
    value, kind = document.value, ""
    if isinstance(value, dict) and "items" in value and str(value.get("kind", "List")).endswith("List"):
        kind = str(value.get("kind", "")).removesuffix("List")
        value = value["items"] or []
    if not isinstance(value, list):
        yield document
        return
    for index, item in enumerate(value):
        if kind and isinstance(item, dict) and "kind" not in item:
            _set_kind(item, kind, document.line)
        line = value.lines[index] if isinstance(value, YamlList) else document.line
        yield from _opened(Document(document.file, line, item))


def _set_kind(item: dict[str, Any], kind: str, line: int) -> None:
    item["kind"] = kind
    if isinstance(item, YamlMap):
        item.lines["kind"] = line
