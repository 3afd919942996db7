"""Checks a part of a file with pydantic, and turns its errors into messages that give the fix."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from autoscaler_adapter.inputs.document import Document, FieldPath, Report
from autoscaler_adapter.model.fields import UnknownKey
from autoscaler_adapter.model.text import shown, suggestion

_Model = TypeVar("_Model")
_MAPPING = "must be a mapping of keys to values"
_LIST = "must be a list, with a dash before each entry"
_EXPECTED = {
    "string_type": "must be text",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    **dict.fromkeys(("dict_type", "model_type", "dataclass_type", "model_attributes_type"), _MAPPING),
    **dict.fromkeys(("list_type", "tuple_type", "frozen_set_type"), _LIST),
    "float_parsing": "must be a number, such as 1.5",
    "float_type": "must be a number, such as 1.5",
    "finite_number": "must be a number, such as 1.5",
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "must be {ge:g} or more",
    "less_than_equal": "must be {le:,} or less",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "string_too_short": "must not be empty",
    "too_short": "must not be empty",
    "string_unicode": "must be valid Unicode text",
}
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter[Any])


def validated(
    model: type[_Model], section: object, document: Document, path: FieldPath, report: Report
) -> _Model | None:
    """Returns the section as `model`, or reports each of its faults and returns None."""
    try:
        checked: _Model = _adapter(model).validate_python(section)
    except ValidationError as failure:
        for error in failure.errors(include_url=False):
            report(document.problem(path + _field(error), _message(error)))
        return None
    return checked


def _field(error: ErrorDetails) -> FieldPath:
    """Returns the error's path, without the steps that pydantic adds for a key and for a search's type."""
    steps = tuple(step for step in error["loc"] if step != "[key]")
    if error["type"].startswith("union_tag"):
        return (*steps, "type")
    return steps[:2] + steps[3:] if steps[:1] == ("discovery",) else steps


def _message(error: ErrorDetails) -> str:
    kind, value = error["type"], error["input"]
    if isinstance(value, UnknownKey):
        return f"unknown key; {suggestion(str(error['loc'][-1]), value.known)}"
    if kind in ("missing", "union_tag_not_found"):
        return "is missing; add it"
    if kind == "union_tag_invalid":
        return f"must be one of {error['ctx']['expected_tags']}, not {shown(value['type'])}"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    expected = _EXPECTED[kind].format(**error.get("ctx", {})) if kind in _EXPECTED else error["msg"]
    return expected if kind.endswith("too_short") else f"{expected}, not {shown(value)}"
