"""Each excuse covers its quirk of the real kube-scheduler's, and no fault of Berth's beside it."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest

from berth.model.nodes.node import ZONE
from berth.plugins.neighbours import pod_topology_spread as spread
from tests.conformance import edits, scenes
from tests.conformance.differences import EXCUSES
from tests.conformance.drive import Drive
from tests.conformance.engine import Engine
from tests.conformance.question import Question, named, terms
from tests.conformance.run import Recording, Tally, judge
from tests.conformance.setups import Setup
from tests.conformance.store import Store, control_plane
from tests.support.parts import REQUIRED

SHOWN_BY = {
    scenes.nominee_that_repels: "a nominee's anti-affinity",
    scenes.nominee_with_a_claim: "a nominee's ReadWriteOncePod claim",
    scenes.nominee_in_a_spread: "spread counts with victims and nominees",
    scenes.attached_volume: "a volume that a node still has attached",
    scenes.volume_with_fields: "matchFields in a volume's node affinity",
    scenes.in_tree_volume: "the zone of an in-tree cloud volume",
    scenes.ephemeral_volume: "ephemeral volumes",
    scenes.nominee_that_may_not_preempt: "a nomination that the pod cannot use",
    scenes.nominee_that_waits_in_vain: "a nomination that the pod cannot use",
    scenes.nominee_that_rightly_waits: None,
    scenes.preemptor_beside_a_leaving_pod: "room that is made with less loss",
    scenes.nominee_that_names_its_node: "the message of a nominee that names its nodes",
}


@pytest.fixture(scope="module")
def verdict():
    """Call it with a scene, and an engine to judge against what kube-scheduler did there."""
    with control_plane() as sandbox:
        store = Store(sandbox)

        @cache
        def recording(scene):
            return Recording(0, list(Drive(sandbox, store, scene(), Setup()).cases()))

        yield lambda scene, berth=Engine: judge([recording(scene)], lambda _: Setup(), berth)


def failed(tally):
    return [named(failure.case[1]) for failure in tally.failures]


def misreading(fault):
    """A Berth that gets something wrong in every question that it is asked, an excuse's included."""

    class Faulty(Engine):
        def __init__(self, setup, plugins=()):
            self.setup, self.plugins = setup, plugins

        def follow(self, objects):
            self.objects = objects

        def answer(self, pod, oracle):
            objects, pod = json.loads(json.dumps([self.objects, pod]))
            question = Question(Engine, self.setup, objects, pod, oracle, self.plugins)
            fault(question)
            return question.ask()

    return Faulty


def a_nominee_repels_every_pod(question):
    for nominee in question.nominees():
        for term in nominee["spec"]["affinity"]["podAntiAffinity"][REQUIRED]:
            term["labelSelector"] = {}


def a_nominee_counts_as_placed(question):
    for nominee in question.nominees():
        nominee["spec"]["nodeName"] = nominee["status"]["nominatedNodeName"]


def every_claim_is_exclusive(question):
    for claim in question.all("PersistentVolumeClaim"):
        claim["spec"]["accessModes"] = ["ReadWriteOncePod"]


def an_attached_volume_lifts_the_limit(question):
    for attachment, _ in question.attachments():
        question.get("CSINode", attachment["spec"]["nodeName"])["spec"]["drivers"] = []


def fields_are_read_backwards(question):
    for volume in question.all("PersistentVolume"):
        for field in (field for term in terms(volume) for field in term.get("matchFields", ())):
            field["operator"] = "NotIn"


def an_in_tree_volume_has_no_zone(question):
    for volume in question.all("PersistentVolume"):
        if "awsElasticBlockStore" in volume["spec"]:
            terms(volume)[0]["matchExpressions"] = [{"key": ZONE, "operator": "Exists"}]


def an_ephemeral_volume_is_in_the_wrong_zone(question):
    for volume in question.volumes(question.pod, lambda entry: "ephemeral" in entry):
        volume["metadata"]["labels"] = dict.fromkeys(volume["metadata"]["labels"], "y")


def a_pod_preempts_that_may_not(question):
    question.pod["spec"].pop("preemptionPolicy", None)


def a_former_nominee_takes_more_victims_than_it_needs(question):
    if "nominatedNodeName" in question.pod["status"]:
        question.pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "4"


def a_nominee_does_not_wait_for_its_victims(question):
    for other in question.all("Pod"):
        other["metadata"].pop("deletionTimestamp", None)


def a_pod_that_stays_is_waited_for(question):
    leaving = question.get("Pod", "going", "red")["metadata"].pop("deletionTimestamp")
    question.get("Pod", "large", "red")["metadata"]["deletionTimestamp"] = leaving


def two_nodes_have_each_others_reasons(question):
    a, b = (question.get("Node", name) for name in "ab")
    a["spec"], b["spec"] = b["spec"], a["spec"]


FAULTS = [
    (scenes.nominee_that_repels, a_nominee_repels_every_pod, "plain"),
    (scenes.nominee_that_repels, a_nominee_counts_as_placed, "quirk"),
    (scenes.nominee_with_a_claim, every_claim_is_exclusive, "plain"),
    (scenes.nominee_with_a_claim, a_nominee_counts_as_placed, "quirk"),
    (scenes.attached_volume, an_attached_volume_lifts_the_limit, "quirk"),
    (scenes.volume_with_fields, fields_are_read_backwards, "quirk"),
    (scenes.in_tree_volume, an_in_tree_volume_has_no_zone, "quirk"),
    (scenes.ephemeral_volume, an_ephemeral_volume_is_in_the_wrong_zone, "quirk"),
    (scenes.nominee_that_may_not_preempt, a_pod_preempts_that_may_not, "quirk"),
    (scenes.nominee_that_waits_in_vain, a_former_nominee_takes_more_victims_than_it_needs, "quirk"),
    (scenes.nominee_that_rightly_waits, a_nominee_does_not_wait_for_its_victims, "plain"),
    (scenes.preemptor_beside_a_leaving_pod, a_pod_that_stays_is_waited_for, "quirk"),
    (scenes.nominee_that_names_its_node, two_nodes_have_each_others_reasons, "quirk"),
]


def test_every_excuse_has_a_scene():
    assert set(SHOWN_BY.values()) - {None} == {excuse.name for excuse in EXCUSES}


@pytest.mark.parametrize(("scene", "excuse"), SHOWN_BY.items())
def test_an_excuse_covers_its_quirk(verdict, scene, excuse):
    tally = verdict(scene)
    assert (list(map(str, tally.failures)), tally.deliberate) == ([], {(excuse,): 1} if excuse else {})


@pytest.mark.parametrize(("scene", "fault", "pod"), FAULTS)
def test_an_excuse_does_not_swallow_a_fault(verdict, scene, fault, pod):
    assert pod in failed(verdict(scene, misreading(fault)))


def test_the_spread_excuse_does_not_swallow_counts_that_miss_a_nominee(verdict, monkeypatch):
    counted, first = spread._matching, {}

    def stale(namespace, constraint, cluster):
        return first.setdefault((namespace, constraint), counted(namespace, constraint, cluster).copy())

    monkeypatch.setattr(spread, "_matching", stale)
    assert failed(verdict(scenes.nominee_in_a_spread)) == ["plain"]


@pytest.mark.parametrize("scene", [scene for scene, excuse in SHOWN_BY.items() if excuse])
def test_no_excuse_swallows_a_fault_that_a_new_engine_does_not_have(verdict, scene):
    engines = []

    class Worn(Engine):
        def answer(self, pod, oracle):
            engines.append(self)
            answer = super().answer(pod, oracle)
            return replace(answer, victims=["innocent"]) if self is engines[0] else answer

    assert "quirk" in failed(verdict(scene, Worn))


@pytest.mark.parametrize("excuse", EXCUSES, ids=lambda excuse: excuse.name)
@pytest.mark.parametrize(("decisions", "far_too_many"), [(400, 11), (10_000, 100)])
def test_an_excuse_that_is_used_too_often_fails_the_run(excuse, decisions, far_too_many):
    def overused(count):
        # One of them needed a second excuse as well.
        deliberate = Counter({(excuse.name,): count - 1, ("another", excuse.name): 1})
        return [line.partition(":")[0] for line in Tally(decisions - count, deliberate).overused()]

    most = excuse.allowance(decisions)
    assert (overused(most), overused(most + 1)) == ([], [excuse.name])
    # Berth makes room otherwise in four preemptions of ten, most often beside a terminating pod.
    assert most < far_too_many * (5 if excuse.edit is edits.loses_more_work else 1)
