import json

import pytest

from autoscaler_adapter.errors import InputError
from autoscaler_adapter.inputs import limits
from autoscaler_adapter.inputs.load import load_inputs
from autoscaler_adapter.quantity import MIB
from tests.support.input_files import a_dynamic_pool, a_manifest
from tests.support.shared import ROOT

BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60)
)
DEEP_BY_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
DEPLOYMENT = (
    "kind: Deployment\nmetadata: {name: %s}\nspec: {replicas: %d, template: {spec: {containers: [{}]}}}"
)
NAMES = [f"n{n}" for n in range(500)]
PAST = {
    "aliases": (lambda: BOMB, "aliases expand"),
    "merge keys": (lambda: MERGE_BOMB, "aliases expand"),
    "nesting": (lambda: "a: " + "[" * 100_000, "nesting"),
    "nesting through aliases": (lambda: DEEP_BY_ALIASES, "nesting"),
    "nesting in JSON": (lambda: '{"a": ' + "[" * 101 + "]" * 101 + "}", "nesting"),
    "nesting past Python's stack": (lambda: '{"a": ' * 100_000, "nesting"),
    "a number": (lambda: "a: " + "9" * 5000, "number"),
    "a number in JSON": (lambda: '{"a": ' + "9" * 5000 + "}", "number"),
    "an exponent in JSON": (lambda: '{"a": 1e999}', "number"),
    "YAML's size": (lambda: "#" * (limits.YAML_BYTES + 1), "64 MiB"),
    "YAML's entries": (lambda: "a: [" + "1," * limits.YAML_ENTRIES + "]", "entries"),
    "one JSON object": (lambda: json.dumps({"a": "x" * 13 * MIB}), "8 MiB"),
    "a ConfigMap": (
        lambda: json.dumps(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "a"},
                "data": {"a": "x" * (MIB + 1)},
            }
        ),
        "1 MiB",
    ),
    "objects": (lambda: json.dumps([{"metadata": {}}] * (limits.OBJECTS + 1)), "objects"),
    "settings": (lambda: json.dumps({"kind": "Config", "silence": ["a"] * limits.SETTINGS_VALUES}), "values"),
    "copies of a pool": (
        lambda: json.dumps(a_manifest(a_dynamic_pool(labels=dict.fromkeys(NAMES, "")), clusters=NAMES)),
        "values",
    ),
    "replicas": (lambda: DEPLOYMENT % ("a", 2_000_000_000), "replicas"),
}


@pytest.mark.parametrize("what", PAST)
def test_input_past_a_limit_is_refused_with_the_file_and_the_limit(folder, what):
    make, said = PAST[what]
    [problem] = folder.problems(make())
    assert problem.file == str(folder.path)
    assert said in problem.message
    assert "limit" in problem.message


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(limits.JSON_BYTES + 1)
    with pytest.raises(InputError, match=r"huge\.json: is larger than the size limit, 1024 MiB"):
        load_inputs([tmp_path / "huge.json"])


def test_replicas_are_limited_over_all_workloads(folder, monkeypatch):
    monkeypatch.setattr(limits, "PODS", 10)
    assert len(folder.load(DEPLOYMENT % ("a", 5), DEPLOYMENT % ("b", 5)).cluster.unbound) == 10
    assert "limit of 10" in folder.problems(DEPLOYMENT % ("a", 5), DEPLOYMENT % ("b", 6))[0].message


def test_a_list_may_be_larger_than_one_object(folder):
    items = [{"kind": "Node", "metadata": {"name": f"n{n}"}, "padding": "x" * MIB} for n in range(12)]
    text = json.dumps({"items": items, "kind": "List"}, indent=1).replace("[", "[" + "\n" * 9 * MIB)
    assert len(folder.load(text).cluster.nodes) == 12


def test_a_flood_of_faults_is_cut_short(folder):
    problems = folder.problems("a: 1\n" * 10_000)
    assert len(problems) == limits.LISTED_PROBLEMS + 1
    assert "there may be more" in problems[-1].message


def test_the_manual_states_every_limit():
    section = (ROOT / "docs" / "configuration.md").read_text().partition("## Limits")[2]
    for name, limit in vars(limits).items():
        if isinstance(limit, int) and name not in ("MIB", "GIB"):
            assert (f"{limit // MIB:,} MiB" if limit % MIB == 0 else f"{limit:,}") in section, name
