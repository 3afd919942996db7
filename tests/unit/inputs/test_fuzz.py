"""Whatever a file holds, it gives pools or an InputError. FUZZ_EXAMPLES=20000 makes a longer run."""

import contextlib
import copy
import json
import math
import os
from fractions import Fraction

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.inputs.reader import read_documents
from autoscaler_adapter.quantity import MAX_INT64, format_amount, parse_amount, parse_duration, parse_quantity
from tests.support.input_files import EXAMPLES, Folder, hamis_config_map
from tests.unit.inputs.test_config import EVERYTHING

fuzzed = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "150")))

SECRET = {"kind": "Secret", "metadata": {"name": "aws-secret", "namespace": "claudie"}, "data": {"a": "YQ=="}}
DOCUMENTS = [
    yaml.safe_load((EXAMPLES / "input-manifest.yaml").read_text()),
    yaml.safe_load(EVERYTHING.replace("  gpu:\n", "  t4x4:\n")) | {"discovery": []},
    SECRET,
    hamis_config_map(deviceSplitCount=2),
    *list(yaml.safe_load_all((EXAMPLES / "workloads.yaml").read_text()))[1:],
]
TEXTS = [json.dumps({"items": DOCUMENTS, "kind": "List"}).encode(), yaml.safe_dump_all(DOCUMENTS).encode()]
TOKENS = [
    *(b"&a", b"*a", b"<<:", b"---", b"!!int", b"\\ud800", b"1e99", b"\xff\xfe", b""),
    *(bytes([byte]) for byte in b"[]{},:-?|'\"#!\\~%\n\t \0\xff\r"),
]
scalars = st.sampled_from(
    [None, True, 0, -1, 2**31 - 1, 2**64, 1e308, 0.5, "", "\ud800", "List", "1_", "9Ei"]
)
values = st.recursive(
    scalars | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "items", "x"]), inner)
    ),
    max_leaves=4,
)


def paths(value, above=()):
    steps = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for step in steps:
        yield *above, step
        yield from paths(value[step], (*above, step))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return Folder(tmp_path_factory.mktemp("fuzz"))


def assert_sound(folder, data):
    try:
        resolution = folder.resolve(data)
    except InputError as error:
        problems = error.problems
    else:
        assert "internal-error" not in {note.code for note in resolution.errors}
        for node in (pool.template for pool in resolution.pools):
            assert all(
                0 <= node.allocatable[name] <= size <= MAX_INT64 for name, size in node.capacity.items()
            )
            assert json.dumps([node.labels, node.annotations], ensure_ascii=False).encode()
        return
    assert problems
    assert all(problem.message for problem in problems)


def test_the_fuzzers_start_from_good_input(scratch):
    for text in TEXTS:
        assert len(scratch.resolve(text).pools) == 4


@fuzzed
@given(st.sampled_from(list(paths(DOCUMENTS))), values)
def test_any_value_in_any_field_is_read_or_refused(scratch, path, value):
    parent = documents = copy.deepcopy(DOCUMENTS)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    assert_sound(scratch, json.dumps(documents).encode())


@fuzzed
@given(
    st.sampled_from(TEXTS),
    st.lists(
        st.tuples(st.integers(0, len(TEXTS[0])), st.integers(0, 9), st.sampled_from(TOKENS)), max_size=3
    ),
)
def test_a_damaged_file_is_read_or_refused(scratch, text, edits):
    for start, length, token in edits:
        text = text[:start] + token + text[start + length :]
    assert_sound(scratch, text)


def test_a_warning_about_half_a_character_can_be_written(scratch, caplog):
    assert_sound(scratch, TEXTS[0].replace(b'"replicas"', b'"\\ud800replicas"'))
    assert b"\\ud800replicas: unknown key" in caplog.text.encode()


@fuzzed
@given(st.binary(max_size=20) | st.lists(st.sampled_from(TOKENS), max_size=12).map(b"".join))
def test_noise_is_read_or_refused(scratch, data):
    assert_sound(scratch, data)


plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("abc: #-'\"\né1", max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", max_size=2), inner, max_size=3)
    ),
    max_leaves=10,
)


@fuzzed
@given(plain, st.sampled_from([json.dumps, yaml.safe_dump]))
def test_the_readers_give_back_what_was_written(value, dump):
    [document] = read_documents("f", dump({"a": value, "b": value}))
    assert document.value == {"a": value, "b": value}


@fuzzed
@given(st.text("0123456789.+-eEiKMGTPmnukhsµ _٣\n", max_size=12) | st.text(max_size=5))
def test_any_text_is_a_quantity_or_a_duration_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert 0 <= parse_amount("cpu", text) <= MAX_INT64
    with contextlib.suppress(ValueError):
        assert 0 <= parse_duration(text) < math.inf


@fuzzed
@given(st.from_regex(r"[+-]?[0-9]{1,5}(\.[0-9]{1,4})?([KMGT]i|[numkMGT]|e-?[0-9])?", fullmatch=True))
def test_quantities_agree_with_the_kubernetes_clients_parser(text):
    from kubernetes.utils import parse_quantity as theirs

    assert parse_quantity(text) == Fraction(theirs(text))


@fuzzed
@given(st.sampled_from(["cpu", "memory", "hugepages-2Mi", "nvidia.com/gpu"]), st.integers(0, MAX_INT64))
def test_an_amount_survives_being_written_and_read(resource, amount):
    assert parse_amount(resource, format_amount(resource, amount)) == amount
