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


def read_documents(
    file: str, data: bytes | bytearray, report: Callable[[Problem], None]
) -> Iterator[Document]:
    """Raises InputError where reading cannot go on."""
    for document in _top_level(file, data, report):
        yield from _opened(document)


def _top_level(file: str, data: bytes | bytearray, report: Callable[[Problem], None]) -> Iterator[Document]:
    if not _JSON_START.match(next(text_chunks(file, data), "")):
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


def _at_most_the_limit(documents: Iterator[Document]) -> list[Document]:
    """One more than the limit is enough for the caller to refuse the file."""
    return list(islice(documents, limits.OBJECTS + 1))


def _yaml(file: str, data: bytes | bytearray, report: Callable[[Problem], None]) -> Iterator[Document]:
    if len(data) > limits.YAML_BYTES:
        limit = f"{limits.YAML_BYTES // MIB} MiB"
        raise limits.refusal(
            file, None, f"is past YAML's size limit of {limit}; use JSON (kubectl get -o json)"
        )
    for value, line in read_yaml(file, "".join(text_chunks(file, data)), report):
        yield Document(file, line, value)


def _opened(document: Document) -> Iterator[Document]:
    value, kind = document.value, ""
    if isinstance(value, dict) and "items" in value and str(value.get("kind", "List")).endswith("List"):
        value, kind = value["items"] or [], str(value.get("kind", "")).removesuffix("List")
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
