"""Today's surface against the record, and the same check on a Berth that has lost something."""

import pytest

from berth.plugins import catalog
from berth.testing import MemoryCluster
from tests.compatibility import flags
from tests.compatibility.changed_defaults import (
    ChangedDefault,
    listed_changes,
    unannounced,
    with_new_defaults,
)
from tests.compatibility.narrowing import losses
from tests.compatibility.outputs import json_fields
from tests.compatibility.plugin_names import plugin_names
from tests.compatibility.python_api import cluster_members, python_names
from tests.compatibility.schemas import definitions, schemas
from tests.compatibility.surface import observe, read_record
from tests.compatibility.tour import metrics
from tests.support.release import RELEASE

RECORDED, AS_RELEASED = read_record()
PROMISED = with_new_defaults(AS_RELEASED, listed_changes())


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return observe(tmp_path_factory.mktemp("surface"), PROMISED)


def lost(section, entries):
    return losses({section: PROMISED[section]}, {section: entries})


def test_the_record_is_of_the_last_release_and_has_every_section(today):
    assert (RECORDED, [name for name in PROMISED if PROMISED[name]]) == (RELEASE, list(today.surface))


@pytest.mark.parametrize("section", PROMISED)
def test_nothing_that_was_promised_has_gone_or_narrowed(today, section):
    assert lost(section, today.surface[section]) == []


def test_the_changelog_announces_each_changed_default():
    assert unannounced(listed_changes()) == []


FASTER = ChangedDefault("EvictionPolicy/v1alpha1.spec.maxPerMinute", 60, 90, "`maxPerMinute` is now 90")


def test_a_listed_default_must_have_been_the_old_value_and_be_the_new_one():
    changed = with_new_defaults(AS_RELEASED, [FASTER])
    assert losses(changed, AS_RELEASED) == [f"schemas: {FASTER.entry}: default was 90, and is 60"]
    for wrong in (FASTER._replace(was=30), FASTER._replace(entry="berth run --absent")):
        with pytest.raises(ValueError, match="has no"):
            with_new_defaults(AS_RELEASED, [wrong])


def test_a_listed_default_needs_words_in_the_changelog_that_name_it(tmp_path):
    changelog = tmp_path / "CHANGELOG.md"
    changelog.write_text("# Changelog\n\n- `maxPerMinute` is\n  now 90.\n")
    assert unannounced([FASTER], changelog) == []
    for words in ("`maxPerMinute` is now 99", "Changelog"):
        assert unannounced([FASTER._replace(changelog=words)], changelog) == [FASTER.entry]


def test_a_removed_flag_and_a_renamed_variable_are_reported():
    root = flags.parser()
    run = root.commands["run"]
    run.params = [flag for flag in run.params if "--max-qps" not in flag.opts]
    next(flag for flag in run.params if "--dry-run" in flag.opts).envvar = "BERTH_DRY"
    assert lost("commands", flags.commands(root)) == [
        "commands: berth run --dry-run: variable was 'BERTH_DRY_RUN', and is 'BERTH_DRY'",
        "commands: berth run --max-qps is gone",
    ]


def test_a_removed_metric_and_a_renamed_label_are_reported(today):
    page = "\n".join(line for line in today.metrics_page.splitlines() if "berth_held_back" not in line)
    assert lost("metrics", metrics(page.replace("{version=", "{release="))) == [
        "metrics: berth_build_info: labels was ['version'], and is ['release']",
        "metrics: berth_held_back_total is gone",
    ]


def test_a_removed_plugin_name_is_reported(monkeypatch):
    monkeypatch.delitem(catalog.BUILT_IN, "Fragmentation")
    assert lost("plugins", plugin_names(PROMISED["plugins"])) == ["plugins: Fragmentation is gone"]


def test_a_narrowed_signature_and_a_removed_method_are_reported(monkeypatch):
    monkeypatch.setattr(MemoryCluster, "binds", lambda self: {})
    monkeypatch.delattr(MemoryCluster, "assess")
    assert [line for line in lost("python", python_names()) if "berth.testing" in line] == [
        "python: berth.testing.MemoryCluster.assess is gone",
        "python: berth.testing.MemoryCluster.binds: call was '(self, after=0.0)', and is '(self)'",
    ]


def test_a_plugin_that_is_handed_less_is_reported():
    class Less:
        def __init__(self, pods):
            self.matching, self.on = pods.matching, lambda name: ()

    found = lost("cluster", cluster_members(lambda cluster: (cluster.nodes, Less(cluster.pods))))
    assert "cluster: pods.on: call was '(node_name)', and is '(name)'" in found
    assert "cluster: sorted(each.name for each in pods.on('a')): was ['db', 'web'], and is []" in found
    assert any(line.startswith("cluster: pods.requested: ") and "AttributeError" in line for line in found)


def test_a_json_field_that_goes_or_changes_type_is_reported():
    old, new = (
        {"json": json_fields([("x", value)])} for value in ({"a": [{"b": 1}], "c": ""}, {"a": [{"b": "1"}]})
    )
    assert losses(old, new) == [
        "json: x .a[].b: types was ['integer'], and is ['string']",
        "json: x .c is gone",
    ]


@pytest.mark.parametrize(
    ("field", "change", "reported"),
    [
        ("dryRun", None, "spec.dryRun is gone"),
        ("taints", {"maxItems": 8}, "spec.taints: maxItems was 64, and is 8"),
        ("priority", {"minimum": 0}, "spec.priority: minimum was None, and is 0"),
        ("maxPerMinute", {"default": 6}, "spec.maxPerMinute: default was 60, and is 6"),
        ("podSelector", {"required": ["matchLabels"]}, "spec.podSelector: required was None"),
        ("alsoEvict", {"items": {"type": "string", "enum": ["Unmanaged"]}}, "spec.alsoEvict[]: enum was"),
        ("priority", {"x-kubernetes-validations": [{"rule": "self > 0"}]}, "spec.priority: rules was None"),
        ("priority", {"multipleOf": 2}, "spec.priority: multipleOf was None"),
        ("taints", {"maxItems": 128, "minItems": 0}, None),
        ("alsoEvict", {"items": {"type": "string"}}, None),
        ("novelty", {"type": "string", "maxLength": 1}, None),
    ],
)
def test_a_narrowed_schema_is_reported_and_a_widened_one_is_not(field, change, reported):
    crds = definitions()
    [spec] = (crd["spec"] for crd in crds if crd["spec"]["names"]["kind"] == "EvictionPolicy")
    fields = spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    before = fields.pop(field, {})
    if change:
        fields[field] = before | change
    assert [reported in line for line in lost("schemas", schemas(crds))] == ([True] if reported else [])


@pytest.mark.parametrize(
    ("new", "narrower"),
    [
        ({"minimum": 0}, False),
        ({"minimum": 0, "maxItems": 0, "not": {"enum": [True, []]}}, False),
        ({"minimum": 1}, True),
        ({"minimum": 0, "not": {"enum": [True, 1]}}, True),
        ({"minimum": 0, "type": "string"}, True),
        ({"minimum": 0, "anyOf": [{"type": "string"}]}, True),
    ],
)
def test_a_field_for_an_integer_or_a_string_may_drop_its_type_if_it_still_takes_both(new, narrower):
    old = {
        "x-kubernetes-int-or-string": True,
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "minimum": 0,
    }
    assert bool(losses({"schemas": {"f": old}}, {"schemas": {"f": new}})) == narrower


@pytest.mark.parametrize(
    ("new", "narrower"),
    [
        ("(a, b=1, *rest, c=2, d=3)", False),
        ("(a=0, b=1, *rest, c=2, **more)", False),
        ("(*args, **kwargs)", False),
        ("(a, *rest, c=2)", True),
        ("(a, b, *rest, c=2)", True),
        ("(a, b=9, *rest, c=2)", True),
        ("(x, b=1, *rest, c=2)", True),
        ("(a, d=0, b=1, *rest, c=2)", True),
        ("(a, /, b=1, *rest, c=2)", True),
        ("(a, *rest, b=1, c=2)", True),
        ("(a, b=1, *, c=2)", True),
        ("(a, b=1, *rest, c=2, d)", True),
        ("(a, b=1, d=0, *rest, c=2)", True),
    ],
)
def test_a_signature_may_only_take_more_calls(new, narrower):
    old, new = ({"python": {"f": {"call": call}}} for call in ("(a, b=1, *rest, c=2)", new))
    assert bool(losses(old, new)) == narrower
