"""Turns a file's text, JSON or YAML, into Documents. A List gives its items."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.inputs.document import Document
from autoscaler_adapter.inputs.json_reader import JsonReader, NotJsonError
from autoscaler_adapter.model import limits
from autoscaler_adapter.model.yaml_reader import YamlList, read_yaml
from autoscaler_adapter.quantity import MIB

# Up to this size, what only looks like JSON (flow style, comments, `---`) gets a second try as YAML.
_SECOND_TRY_CHARACTERS = 8 * MIB
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"|\s*\[\s*[\]\[]|\s*\{\s*\}')
_ENTRY_MARKS = ("\n", "\x85", "\u2028", "\u2029", ",", "- ", "? ", "[", "{")
# YAML forbids these. They come of a comment in an encoding that was read as Latin-1, such as Shift JIS.
_C1_CONTROLS = re.compile("[\x80-\x84\x86-\x9f]")
_MARKDOWN_FENCE = re.compile(r"^```[a-zA-Z]* *$", re.MULTILINE)
_PASTED_SPACES = re.compile("(?:^|(?<=[:-]))[ \u00a0]+", re.MULTILINE)
_COMMENTED_JSON_START = re.compile(r"\s*(?://|[{\[])")
_JSON_COMMENT = re.compile(r"^[ \t]*//.*", re.MULTILINE)


def read_documents(file: str, text: str) -> Iterator[Document]:
    """Yields each object in the text. Raises InputError at a fault that reading cannot get past."""
    for document in _top_level(file, text):
        yield from _opened(document)


def _top_level(file: str, text: str) -> Iterable[Document]:
    if not _JSON_START.match(text):
        return _yaml(file, text)
    documents = JsonReader(file, text).documents()
    try:
        return documents if len(text) > _SECOND_TRY_CHARACTERS else list(documents)
    except NotJsonError:
        with suppress(InputError):
            return list(_yaml(file, text))
        raise


def _yaml(file: str, text: str) -> Iterator[Document]:
    fix = "use JSON (kubectl get -o json)"
    if len(text) > limits.YAML_BYTES:
        message = f"is past YAML's size limit of {limits.YAML_BYTES // MIB} MiB; {fix}"
        raise limits.refusal(file, None, message)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if sum(map(text.count, _ENTRY_MARKS)) > limits.YAML_ENTRIES:
        raise limits.refusal(file, None, f"is past YAML's limit of {limits.YAML_ENTRIES:,} entries; {fix}")
    for value, line in read_yaml(file, _without_paste_marks(text)):
        yield Document(file, line, value)


def _without_paste_marks(text: str) -> str:
    """Removes the characters and fences that web pages and editors add. Every line keeps its number."""
    text = _MARKDOWN_FENCE.sub("---", _C1_CONTROLS.sub("\ufffd", text).rstrip("\x1a\0"))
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
            item["kind"] = kind
        line = value.lines[index] if isinstance(value, YamlList) else document.line
        yield from _opened(Document(document.file, line, item))
