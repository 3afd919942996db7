"""Field types for the files' schemas, and pydantic's errors as messages that give the fix.

Values arrive as the text that was written (Document.as_written), and each field reads its own.
"""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, core_schema

from autoscaler_adapter.inputs.document import Document, FieldPath, Report
from autoscaler_adapter.model.cluster import Taint
from autoscaler_adapter.quantity import MAX_INT32

_Model = TypeVar("_Model", bound=BaseModel)
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_QUALIFIED_NAME = re.compile(rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}")
_NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_EXPECTED = {
    "string_type": "must be text",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "list_type": "must be a list, with a dash before each entry",
    "float_parsing": "must be a number, such as 1.5",
    "float_type": "must be a number, such as 1.5",
    "finite_number": "must be a number, such as 1.5",
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "must be {ge:g} or more",
    "less_than_equal": "must be {le:,} or less",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "string_too_short": "must not be empty",
    "string_unicode": "must be valid Unicode text",
}


def shown(value: object) -> str:
    """Returns a value from a file, quoted and shortened for a message."""
    if isinstance(value, str):
        return repr(value if len(value) <= 60 else value[:57] + "...")
    return "nothing" if value is None else "a mapping" if isinstance(value, dict) else "a list"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns the hint for an unknown name: the closest known name, or else a list of them."""
    by_folded = {candidate.lower(): candidate for candidate in islice(known, 500)}
    for nearest in difflib.get_close_matches(name[:80].lower(), by_folded, n=1, cutoff=0.5):
        return f"did you mean {by_folded[nearest]}?"
    return f"use one of {', '.join(islice(by_folded.values(), 30))}" if by_folded else "there are none"


@lru_cache(maxsize=256)
def resembles(name: str, known: str) -> bool:
    """Returns whether `name` looks like a misspelling of `known`."""
    return bool(difflib.get_close_matches(name[:80].lower(), [known.lower()], cutoff=0.8))


def whole(least: int = 0, most: int = MAX_INT32) -> Any:
    """Returns the pydantic annotation for an int field with these bounds."""

    def parse(text: object) -> int:
        if isinstance(text, str) and re.fullmatch(r"[+-]?0[0-9]+", text):
            raise ValueError(f"{shown(text)} may be read as octal; leave out the leading zeros")
        if isinstance(text, str) and re.fullmatch(
            r"[+-]?[0-9][0-9_]{0,30}(\.[0-9]{0,9})?([eE]\+?[0-9]{1,2})?", text
        ):
            number = Fraction(text.replace("_", ""))
            if number.denominator == 1 and least <= number <= most:
                return int(number)
        raise ValueError(f"must be a whole number from {least} to {most}, not {shown(text)}")

    return GetPydanticSchema(
        lambda _type, _handler: core_schema.no_info_before_validator_function(
            parse, core_schema.int_schema(ge=least, le=most)
        )
    )


def from_text(parse: Callable[[str], object], **json_schema: Any) -> Any:
    """Returns the pydantic annotation for a field read by `parse`, which raises ValueError with the fix."""

    def checked(text: object) -> object:
        if not isinstance(text, str):
            raise ValueError(f"must be a single value, not {shown(text)}")
        return parse(text)

    return GetPydanticSchema(
        lambda _type, _handler: core_schema.no_info_plain_validator_function(checked),
        lambda _schema, _handler: dict(json_schema),
    )


def qualified_name(text: str) -> str:
    """Returns the text if it is a valid label or taint key. Raises ValueError otherwise."""
    if not _QUALIFIED_NAME.fullmatch(text):
        raise ValueError(
            f"{shown(text)} is not a Kubernetes name; write an optional domain/ and {_NAME_RULE}"
        )
    return text


def label_value(text: str) -> str:
    """Returns the text if it is a valid label value. Raises ValueError otherwise."""
    if text and not re.fullmatch(_NAME, text):
        raise ValueError(f"{shown(text)} is not a label value; write {_NAME_RULE}")
    return text


Count = Annotated[int, whole()]
Positive = Annotated[int, whole(1)]
Name = Annotated[str, Field(min_length=1)]
Text = Annotated[
    str,
    StringConstraints(strip_whitespace=False, min_length=0),
    BeforeValidator(lambda value: "" if value is None else value),
    WithJsonSchema({"type": ["string", "number", "boolean", "null"]}),
]
QualifiedName = Annotated[str, AfterValidator(qualified_name)]
LabelValue = Annotated[Text, AfterValidator(label_value)]


@dataclass(frozen=True)
class _UnknownKey:
    """Replaces an unknown key's value, so that pydantic's error carries the known keys."""

    known: tuple[str, ...]


class Lenient(BaseModel):
    """A section with camelCase keys. A key with no value is unset, and an unknown one is ignored."""

    model_config = ConfigDict(
        alias_generator=to_camel, defer_build=True, str_strip_whitespace=True, use_attribute_docstrings=True
    )

    @classmethod
    def known_keys(cls) -> tuple[str, ...]:
        # pydantic 2.11 makes no alias until the deferred build.
        return tuple(field.alias or to_camel(name) for name, field in cls.model_fields.items())

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return {} if section is None else section
        known = cls.known_keys()
        return {
            key: value if key in known else _UnknownKey(known)
            for key, value in section.items()
            if value is not None or key not in known
        }


class Strict(Lenient):
    """A section in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")


class TaintEntry(Lenient):
    """A taint, as an InputManifest or a Config writes it."""

    key: QualifiedName
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]

    def taint(self) -> Taint:
        return Taint(self.key, self.value, self.effect)


def validated(
    model: type[_Model], section: object, document: Document, path: FieldPath, report: Report
) -> _Model | None:
    """Returns the section as `model`, or reports each of its faults and returns None."""
    try:
        return model.model_validate(section)
    except ValidationError as failure:
        for error in failure.errors(include_url=False):
            steps = tuple(step for step in error["loc"] if step != "[key]")
            report(document.problem(path + steps, _message(error)))
    return None


def _message(error: ErrorDetails) -> str:
    kind, value = error["type"], error["input"]
    if isinstance(value, _UnknownKey):
        return f"unknown key; {suggestion(str(error['loc'][-1]), value.known)}"
    if kind == "missing":
        return "is missing; add it"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    expected = _EXPECTED[kind].format(**error.get("ctx", {})) if kind in _EXPECTED else error["msg"]
    return expected if kind == "string_too_short" else f"{expected}, not {shown(value)}"
