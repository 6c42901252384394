"""The optional hooks, as a plugin's author meets them."""

import pytest

from berth.engine.decisions import Bind, Evict, Fault, PreBind, Report
from berth.plugins import Change, Patch, Plugin, Rejection, custom_kind
from berth.plugins.custom.guard import PluginError
from berth.testing import make_cluster, node, pod
from tests.support import parts

Ticket = custom_kind("example.com/v1", "Ticket", "tickets", namespaced=False)


def ticket(name="t", **status):
    return {"apiVersion": "example.com/v1", "kind": "Ticket", "metadata": {"name": name}, "status": status}


def reports(decisions):
    return {each.pod.name: (each.reason, each.message) for each in decisions if isinstance(each, Report)}


def until_idle(cluster):
    """Like `run`, but goes on after a fault, as the operator does."""
    decisions = []
    while (step := cluster.scheduler.step(cluster.now)) is not None:
        decisions += step
        for writes in (each for each in step if isinstance(each, PreBind)):
            cluster.scheduler.pre_bind_skipped(writes, cluster.now)
            cluster.scheduler.pre_bind_ended(writes, None, cluster.now)
    return decisions


class Curfew(Plugin):
    """Admits pods labelled `night` while some node is labelled `open`."""

    wakes_on = Change.NODE_LABELS

    def admit(self, pod, cluster):
        closed = not any("open" in each.labels for each in cluster.nodes)
        return "it is too late" if closed and "night" in pod.labels else None


class Tickets(Plugin):
    """Each pod takes a ticket, and waits until someone has stamped it."""

    reads = (Ticket,)
    wakes_on = Change.NONE

    def _usable(self, pod, cluster):
        return [each for each in cluster.objects.all(Ticket) if each.status.get("pod") in (None, pod.name)]

    def filter(self, pod, cluster):
        if not self._usable(pod, cluster):
            yield Rejection(~cluster.nodes.named(), "node(s) had no ticket")

    def reserve(self, pod, node, cluster):
        return [self._usable(pod, cluster)[0].patched({"status": {"pod": pod.name}})]

    def pre_bind(self, pod, node, reserved, cluster):
        return [Patch(each, {"status": {"pod": pod.name}}, "status") for each in reserved]

    def may_bind(self, pod, node, reserved, cluster):
        return cluster.objects.get(Ticket, reserved[0].name).status.get("stamp", False)


def test_a_pod_that_is_not_admitted_holds_nothing_and_preempts_nobody_until_it_is():
    night = pod("owl", cpu=4, priority=10, labels={"night": ""})
    cluster = make_cluster(node("a"), pod("low", cpu=4, on="a"), night, plugins=[Curfew()])
    [report] = cluster.run()
    assert (report.reason, report.message) == ("NotAdmitted", "it is too late (plugin Curfew)")
    assert cluster.scheduler.pending()["gated"] == 1
    cluster.delete(pod("low"))
    assert cluster.run(after=60) == []
    cluster.put(node("a", labels={"open": ""}))
    assert cluster.binds() == {"owl": "a"}


def test_a_gang_waits_for_a_member_that_is_not_admitted():
    first, second = parts.members("g", 1, 1)
    second["metadata"]["labels"] = {**second["metadata"]["labels"], "night": ""}
    cluster = make_cluster(node("a"), parts.pod_group("g", 2), first, second, plugins=[Curfew()])
    told = reports(cluster.run())
    assert (told["g0"][0], told["g1"][0]) == ("WaitingForGang", "NotAdmitted")
    cluster.put(node("a", labels={"open": ""}))
    assert cluster.binds(after=10) == {"g0": "a", "g1": "a"}


@pytest.mark.parametrize(("alike", "expected"), [(True, 1), (False, 20)])
def test_of_pods_with_one_signature_only_the_first_is_tried_again(alike, expected):
    asked = set()

    class Never(Plugin):
        def signature(self, pod, cluster):
            return "all" if alike else pod.uid

        def filter(self, pod, cluster):
            asked.add(pod.name)
            yield Rejection(~cluster.nodes.named(), "node(s) were refused")

    cluster = make_cluster(node("a"), *(pod(f"p{i}") for i in range(20)), plugins=[Never()])
    cluster.run()
    asked.clear()
    cluster.put(node("b"))
    cluster.run(after=10)
    assert len(asked) == expected


def test_a_pod_keeps_its_room_until_may_bind_agrees():
    cluster = make_cluster(
        node("a"), ticket(), ticket("u"), pod("p", cpu=4), pod("q", cpu=4), plugins=[Tickets()]
    )
    decisions = cluster.run()
    assert not any(isinstance(each, Bind) for each in decisions)
    assert "Insufficient cpu" in reports(decisions)["q"][1]
    cluster.put(ticket(pod="p", stamp=True))
    assert cluster.binds() == {"p": "a"}


@pytest.mark.parametrize(
    ("stamp", "after", "cause"),
    [("it was torn", 0, "it was torn"), (False, 600, "it was not ready within 600 s")],
)
def test_a_pod_gives_its_room_back_when_may_bind_gives_up_or_never_agrees(stamp, after, cause):
    cluster = make_cluster(node("a"), ticket(), pod("p", cpu=4), plugins=[Tickets()])
    cluster.run()
    cluster.put(ticket(pod="p", stamp=stamp))
    assert reports(cluster.run(after)) == {
        "p": ("SchedulerError", f'running PreBind plugin "Tickets": {cause}')
    }
    assert list(cluster.scheduler.cluster.pods) == []


def test_a_write_to_an_object_that_has_changed_meanwhile_is_refused():
    class Twice(Tickets):
        def pre_bind(self, pod, node, reserved, cluster):
            return super().pre_bind(pod, node, reserved, cluster) * 2

    cluster = make_cluster(node("a"), ticket(stamp=True), pod("p"), plugins=[Twice()])
    assert "t has been modified" in reports(cluster.run())["p"][1]


def test_a_gang_takes_a_ticket_for_each_member_or_none():
    gang = (parts.pod_group("g", 2), *parts.members("g", 1, 1))
    cluster = make_cluster(node("a"), ticket(stamp=True), *gang, plugins=[Tickets()])
    assert cluster.binds() == {}
    assert "pod" not in cluster.objects.get(Ticket, "t").status
    cluster.put(ticket("u", stamp=True))
    assert set(cluster.binds(after=10)) == {"g0", "g1"}
    assert {each.status["pod"] for each in cluster.objects.all(Ticket)} == {"g0", "g1"}


def test_a_remedy_is_asked_about_the_plugins_own_words_and_ends_the_message():
    class Helpful(Tickets):
        def remedy(self, pod, node, rejection, cluster):
            return f"buy one, since {rejection.reason}"

    message = make_cluster(node("a"), plugins=[Helpful()]).schedule(pod("p")).message
    assert message.endswith("(plugin Helpful). Nearest: buy one, since node(s) had no ticket.")


def stranger(cluster):
    return make_cluster(ticket("other"), plugins=[Tickets]).objects.get(Ticket, "other")


def own(cluster):
    return cluster.objects.get(Ticket, "t")


FAULTS = [
    *(
        (hook, lambda _: 1 / 0)
        for hook in ("signature", "admit", "reserve", "pre_bind", "may_bind", "remedy")
    ),
    ("signature", lambda _: ["unhashable"]),
    ("admit", lambda _: False),
    ("reserve", lambda _: ["text"]),
    ("reserve", lambda cluster: [stranger(cluster)]),
    ("pre_bind", lambda _: [{"status": {}}]),
    ("pre_bind", lambda cluster: [Patch(cluster.nodes[0], {})]),
    ("pre_bind", lambda cluster: [Patch(own(cluster), {"status": object()})]),
    ("pre_bind", lambda cluster: [Patch(own(cluster), {"metadata": None})]),
    ("may_bind", lambda _: None),
    ("remedy", lambda _: 7),
    ("admit", lambda cluster: cluster.delete(own(cluster).uid)),
    ("reserve", lambda cluster: own(cluster).status.update(pod="bad")),
    ("reserve", lambda cluster: setattr(own(cluster), "status", {})),
]


def faulty(hook, answer, name="bad"):
    """`Tickets`, but for what one hook does about one pod."""

    def call(self, pod, *rest):
        return answer(rest[-1]) if pod.name == name else getattr(Tickets, hook)(self, pod, *rest)

    return type("Faulty", (Tickets,), {hook: call})()


@pytest.mark.parametrize(("hook", "answer"), FAULTS)
def test_a_fault_in_a_hook_fails_that_pod_and_leaves_its_room_and_ticket_to_the_next(hook, answer):
    # Only a pod that is rejected has its signature or a remedy asked for.
    rejected = hook in ("signature", "remedy")
    cluster = make_cluster(node("a"), pod("bad", cpu=4), plugins=[faulty(hook, answer)])
    cluster.put(*[] if rejected else [ticket(stamp=True)])
    decisions = until_idle(cluster)
    [error] = [each.error for each in decisions if isinstance(each, Fault)]
    assert isinstance(error, PluginError)
    reason, message = reports(decisions)["bad"]
    assert (reason, message.startswith(f"plugin Faulty failed in {hook}")) == ("SchedulerError", True)
    cluster.put(pod("good", cpu=4), *[ticket(stamp=True)] * rejected)
    assert cluster.binds() == {"good": "a"}


@pytest.mark.parametrize("hook", ["admit", "filter", "reserve", "pre_bind"])
def test_a_fault_about_one_member_binds_no_part_of_its_gang(hook):
    gang = (parts.pod_group("g", 2), *parts.members("g", 1, 1))
    tickets = (ticket(name, stamp=True) for name in "tu")
    cluster = make_cluster(node("a"), *tickets, *gang, plugins=[faulty(hook, lambda _: 1 / 0, "g1")])
    decisions = until_idle(cluster)
    assert any(isinstance(each, Fault) for each in decisions)
    assert [each.pod.name for each in decisions if isinstance(each, Bind)] == []


def test_a_member_that_fails_after_its_writes_keeps_its_room_since_its_peers_are_bound():
    gang = (parts.pod_group("g", 2), *parts.members("g", 2, 2))
    tickets = (ticket(name, stamp=True) for name in "tu")
    cluster = make_cluster(node("a"), *tickets, *gang, plugins=[faulty("may_bind", lambda _: 1 / 0, "g1")])
    assert [each.pod.name for each in until_idle(cluster) if isinstance(each, Bind)] == ["g0"]
    assert cluster.assess(pod("other", cpu=1)).reasons["a"] == ["Insufficient cpu"]


def draining(plugin, labels=None):
    nodes = node("a", taints=["maintenance=:NoSchedule"]), node("b")
    running, drain = parts.owned(pod("web", on="a", labels=labels)), parts.drain(requireReplacement=True)
    return make_cluster(*nodes, running, drain, plugins=[plugin]).run()


def test_a_fault_about_a_replacement_blocks_the_eviction_and_is_named():
    decisions = draining(type("Faulty", (Plugin,), {"filter": lambda *_: 1 / 0})())
    assert not any(isinstance(each, Evict) for each in decisions)
    assert "plugin Faulty failed in filter" in decisions[-1].message


def test_a_pod_whose_replacement_would_be_admitted_is_evicted():
    assert any(isinstance(each, Evict) for each in draining(Curfew()))


def test_a_pod_whose_replacement_would_not_be_admitted_stays():
    assert not any(isinstance(each, Evict) for each in draining(Curfew(), {"night": ""}))
