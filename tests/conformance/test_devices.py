"""A short run of the differential test for pods with claims, its excuses, and the table of selectors."""

from dataclasses import replace
from functools import cache

import pytest

from berth.plugins.devices import hazards, matching
from berth.testing import node
from tests.conformance.devices import scenes
from tests.conformance.devices.differences import EXCUSES
from tests.conformance.devices.drive import Drive
from tests.conformance.devices.scenario import Scenario
from tests.conformance.engine import Engine
from tests.conformance.run import Recording, judge
from tests.conformance.store import Store, control_plane
from tests.support import devices as d
from tests.support import selectors

SHOWN_BY = {
    scenes.zero_from_a_device_plugin: "an extended resource of which a node has zero",
    scenes.device_plugin_beside_a_claim: "a device plugin's resource beside a claim",
    scenes.admin_access_to_a_used_card: "admin access to a device in use",
    scenes.tainted_part_of_a_card: "the counters of a device that was passed over",
    scenes.all_beside_an_incomplete_pool: "all devices, beside an incomplete pool",
    scenes.all_against_a_constraint: "all devices, against a constraint",
}


@pytest.fixture(scope="module")
def record():
    """Call it with a function that makes a scenario."""
    with control_plane(d.ALPHA_GATES) as sandbox:
        store = Store(sandbox)
        yield cache(
            lambda scenario: Recording(0, list(Drive(sandbox, store, scenario()).cases()), claims=True)
        )


def generated():
    return Scenario(0, 125)


def test_berth_finds_the_nodes_that_kube_scheduler_does_and_allocates_rightly(record):
    tally = judge([record(generated)])
    assert not tally.failures, "\n".join(map(str, tally.failures))
    assert (tally.decisions, tally.overused()) == (125, [])
    assert tally.missing(["claims: scored", "claims: rejected", "claims: placed with firstAvailable"]) == []


def test_a_berth_that_takes_every_device_for_free_differs_and_is_caught_by_the_checker(record, monkeypatch):
    monkeypatch.setattr(matching.Matcher, "is_free", lambda *_: True)
    monkeypatch.setattr(hazards, "trouble_with", lambda *_: None)
    whole = record(generated)
    found = "\n".join(map(str, judge([replace(whole, cases=whole.cases[:40])]).failures))
    assert "feasible nodes" in found
    assert "a device that is not shared has one holder" in found


def test_every_excuse_has_a_scene():
    assert set(SHOWN_BY.values()) == {excuse.name for excuse in EXCUSES}


@pytest.mark.parametrize(("scene", "excuse"), SHOWN_BY.items())
def test_an_excuse_covers_its_quirk(record, scene, excuse):
    tally = judge([record(scene)])
    assert (list(map(str, tally.failures)), tally.deliberate) == ([], {(excuse,): 1})


@pytest.mark.parametrize("scene", SHOWN_BY)
def test_no_excuse_covers_a_node_that_has_no_devices(record, scene):
    class Hopeful(Engine):
        def answer(self, pod, oracle):
            answer = super().answer(pod, oracle)
            return replace(answer, feasible=[*answer.feasible, "bare"])

    assert "quirk" in [
        failure.case[1]["metadata"]["name"] for failure in judge([record(scene)], berth=Hopeful).failures
    ]


@pytest.mark.parametrize("scene", [scenes.all_beside_an_incomplete_pool, scenes.all_against_a_constraint])
def test_no_excuse_covers_a_berth_that_finds_no_node_where_one_has_the_devices(record, scene, monkeypatch):
    monkeypatch.setattr(matching.Matcher, "is_free", lambda *_: False)
    assert [failure.case[1]["metadata"]["name"] for failure in judge([record(scene)]).failures] == ["quirk"]


def test_the_table_of_selectors_is_what_kube_scheduler_does(record):
    expressions = [*selectors.TRUE, *selectors.FALSE, *selectors.ERRORS]
    device = d.device("gpu", selectors.ATTRIBUTES, selectors.CAPACITY)
    objects = [d.device_class(), node("a"), d.resource_slice("a", [device])]
    # With admin access, each finds the one device free.
    claims = [
        scenes.claim(f"c{i}", d.request("gpu", each, adminAccess=True)) for i, each in enumerate(expressions)
    ]
    answers = [
        "true" if answer.node else "error" if "CEL runtime error" in answer.message else "false"
        for _, _, answer in record(lambda: scenes.of_claims(objects, *claims)).cases
    ]
    due = (
        ["true"] * len(selectors.TRUE) + ["false"] * len(selectors.FALSE) + ["error"] * len(selectors.ERRORS)
    )
    assert dict(zip(expressions, answers, strict=True)) == dict(zip(expressions, due, strict=True))
