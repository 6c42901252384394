"""Limits and bad text, in every way that a command takes a file."""

import json

import pytest
import yaml

from berth.testing import node, pod, policy
from tests.support.command import berth_command, listed
from tests.support.parts import attach_limit, manifest, preferring, term, workload

READERS = [
    "explain -f BAD --cluster CLUSTER",
    "explain p --cluster BAD",
    "simulate -f BAD --cluster CLUSTER",
    "simulate --include-pending --policy BAD --cluster CLUSTER",
    "simulate --include-pending --cluster BAD",
    "snapshot --cluster BAD",
    "policy check BAD",
    "policy check POLICY --cluster BAD",
    "policy diff BAD --cluster CLUSTER",
    "policy diff POLICY --cluster BAD",
    "policy import BAD",
]
CONFIGURATION = "kind: KubeSchedulerConfiguration\n"


@pytest.fixture
def run(tmp_path):
    def command(line, content):
        """`content` is that of the file BAD, or those of the files in the folder BAD."""
        paths = {name: tmp_path / name for name in ("BAD", "CLUSTER", "POLICY")}
        paths["CLUSTER"].write_bytes(listed(node("a"), pod("p")))
        paths["POLICY"].write_bytes(listed(policy("p")))
        if isinstance(content, list):
            paths["BAD"].mkdir()
            for index, text in enumerate(content):
                (paths["BAD"] / f"{index}.yaml").write_text(text)
        else:
            paths["BAD"].write_bytes(content if isinstance(content, bytes) else content.encode())
        return berth_command(*(paths.get(word, word) for word in line.split()))

    return command


def refusal(result):
    assert (result.status, result.out) == (2, "")
    [line] = result.err.splitlines()
    assert len(line) < 2100
    return line


def aliasing(value, times, header="kind: A\n"):
    return f"{header}a: &a {value}\nb: [{'*a, ' * times}]\n"


@pytest.mark.parametrize("line", READERS)
def test_every_command_refuses_a_long_text_that_is_aliased_many_times(run, line):
    said = refusal(run(line, aliasing("x" * 100_000, 400)))
    assert "BAD, document 1: line 3: aliases expand to more than 32,000,000 characters" in said


@pytest.mark.parametrize(
    "content",
    [
        aliasing(f"[[{'x' * 100_000}]]", 400),
        aliasing(f"{{? {'x' * 100_000} : 1}}", 400),
        aliasing("x" * 100_000, 20) + f"c: &c [*a, *a]\nd: [{'*c, ' * 160}]",
        f"{{kind: A, a: &a {'x' * 100_000}, b: [{'*a, ' * 400}]}}",
        "---\n".join([aliasing("x" * 100_000, 200)] * 2),
        [aliasing("x" * 100_000, 200)] * 2,
    ],
    ids=[
        "in a list",
        "as a key",
        "through another alias",
        "in braces",
        "over documents",
        "over the files of a folder",
    ],
)
def test_aliased_text_is_counted_wherever_it_is(run, content):
    assert "aliases expand to more than" in refusal(run("policy check BAD", content))


def test_the_files_in_a_config_map_share_one_limit(run):
    holder = manifest("ConfigMap", "c", data=dict.fromkeys("ab", aliasing("x" * 100_000, 200, CONFIGURATION)))
    assert "data.b, document 1: line 3: aliases" in refusal(run("policy import BAD", json.dumps(holder)))


@pytest.mark.parametrize("line", READERS)
def test_every_command_names_the_place_of_half_a_character(run, line):
    second = json.dumps(pod("q", scheduler="\ud83d"))
    said = refusal(run(line, json.dumps(pod("p")) + "\n" + second))
    column = second.index("\\ud83d") + 1
    assert f"BAD: line 2, column {column}: not valid JSON: \\ud83d is half of a character" in said


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ('{"kind": "Pod",\n"é\\udc00": "b"}', "line 2, column 3: not valid JSON: \\udc00 is half"),
        ('{"a": "\\ud83d"}'.encode("utf-16"), "line 1, column 8: not valid JSON: \\ud83d is half"),
        ('kind: Pod\nmetadata: {name: "\\ud83d"}', "line 2, column"),
        (b'kind: Pod\nmetadata: {name: "\xed\xa0\xbd"}', "line 2: not UTF-8"),
        ("kind: Pod\nx: 1\nmetadata: {name: a\x00}", "line 3: not valid YAML"),
    ],
    ids=["in a key", "in UTF-16", "in YAML", "as bytes", "a control character"],
)
def test_bad_text_is_refused_however_it_is_written(run, content, place):
    assert place in refusal(run("simulate -f BAD --cluster CLUSTER", content))


def test_a_whole_character_that_is_written_as_two_halves_is_read(run):
    twice = json.dumps(pod("p", annotations={"a": "😀 \\ud83d"})) * 2
    assert run("simulate -f BAD --cluster CLUSTER", twice).status == 0


def weighing(weight):
    spec = preferring("podAffinity", term({"a": "b"}))
    [[preference]] = spec["affinity"]["podAffinity"].values()
    preference["weight"] = weight
    return pod("p", spec=spec)


@pytest.mark.parametrize(
    ("line", "content", "complaint"),
    [
        (
            "simulate -f BAD --cluster CLUSTER",
            listed(pod("p", priority=10**30)),
            "spec.priority: expected int",
        ),
        ("simulate -f BAD --cluster CLUSTER", listed(weighing(2**62)), "[0].weight: must be from 1 to 100"),
        ("explain p --cluster BAD", listed(node("a"), attach_limit("a", 2**63)), "count: expected int"),
        (
            "simulate -f BAD --cluster CLUSTER",
            listed(workload("Deployment", "x" * 100_000, 1000, pod("t"))),
            "metadata.name: is longer than the limit of 253",
        ),
        ("policy check BAD", listed(policy("p", plugins=[{"name": "x", "y" * 100_000: 1}])), "unknown field"),
        (
            "explain p --cluster BAD",
            listed(node("a", resources={"y" * 100_000: "z"}), pod("p")),
            "is not a quantity",
        ),
    ],
    ids=range(6),
)
def test_a_number_or_a_name_that_is_too_large_is_refused_briefly(run, line, content, complaint):
    assert complaint in refusal(run(line, content))


def test_a_huge_number_in_an_object_that_berth_skips_is_no_obstacle(run):
    given = listed(manifest("CustomResourceDefinition", "c", spec={"maximum": 2**64 + 384}), pod("p"))
    assert run("simulate -f BAD --cluster CLUSTER", given).status == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("kind: A\nmetadata:\n\tname: a\n", "a tab"),
        ("apiVersion:\u00a0v1\nkind:\u00a0A\nmetadata:\n  name: a\n", "a no-break space"),
        ("```yaml\nkind: A\n```\n", "a Markdown fence"),
        (listed(policy("")), "metadata.name: is missing"),
    ],
)
def test_a_typo_from_copying_and_pasting_is_named(run, content, cause):
    assert cause in refusal(run("policy check BAD", content))


def test_a_whole_number_with_a_point_is_an_integer_in_yaml_as_for_kubectl(run):
    assert run("policy check BAD", yaml.safe_dump(policy("p", priority=5.0))).status == 0


@pytest.mark.parametrize("line", ["simulate -f BAD -n \udcff", "explain job/\udcff", "explain p -n \udcff"])
def test_a_name_on_the_command_line_that_is_not_text_is_refused(run, line):
    assert "is not UTF-8" in refusal(run(f"{line} --cluster CLUSTER", listed(pod("p"))))
