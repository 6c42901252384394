"""What the commands say about Queues. Each cluster goes through a snapshot, which must keep them."""

import pytest

from berth.model.policies.queue import OF_A_CLASS
from berth.service.queue_metrics import MOST_QUEUES, MOST_RESOURCES, queue_metrics
from berth.testing import make_cluster, node, pod
from tests.support import devices
from tests.support.command import berth_command, listed
from tests.support.parts import members, pod_group, team


@pytest.fixture
def ask(tmp_path):
    def run(objects, *args, given=()):
        snapshot = tmp_path / "snapshot.json"
        snapshot.write_text(berth_command("snapshot", "--cluster", "-", stdin=listed(*objects)).out)
        return berth_command(*args, "--cluster", snapshot, stdin=listed(*given))

    return run


def filled_by(namespace):
    return [node("n", cpu=4), *(pod(f"old{i}", cpu=1, on="n", namespace=namespace) for i in range(4))]


def gang_in(namespace, *cpus):
    group = pod_group("g", len(cpus))
    group["metadata"]["namespace"] = namespace
    return [group, *members("g", *cpus, namespace=namespace)]


LENT = [*team("a", {"cpu": 2}), *team("b", {"cpu": 2}), *filled_by("a")]


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"guarantee": {"cpu": 1}}, "the nearest valid name is 'guaranteed'"),
        ({"namespaceSelector": None}, "namespaceSelector"),
        ({"weight": 0}, "spec.weight"),
        ({"limit": {"memory": "4GB"}}, "spec.limit.memory: '4GB' is not a quantity"),
        ({"guaranteed": {"cpu": 2}, "limit": {"cpu": "500m"}}, "spec.limit.cpu: must not be less"),
    ],
)
def test_check_names_the_field_that_is_wrong(spec, complaint):
    result = berth_command("policy", "check", "-", stdin=listed(*team("ok"), *team("bad", **spec)))
    assert (result.status, result.out) == (2, "Queue ok is valid\n")
    assert complaint in result.err


def test_check_skips_the_queues_of_other_projects():
    foreign = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "v"}}
    result = berth_command("policy", "check", "-", stdin=listed(foreign, *team("ok")))
    assert (result.status, result.out) == (0, "Queue ok is valid\n")


@pytest.mark.parametrize(
    ("queue", "warning"),
    [
        (team("b", {"cpu": 2}), None),
        (team("b", {"cpu": 3}), "guarantees add up to 5 cpu, which is more than the cluster has"),
        (team("b", limit={"memorry": 1}), "It names memorry, which no node has; did you mean memory?"),
        (team("b", limit={"gpu.deviceclass.resource.k8s.io/devices": 1}), "DeviceClass gpu, which does not"),
    ],
)
def test_check_warns_of_what_the_cluster_cannot_give(ask, queue, warning):
    [result] = ask(LENT, "policy", "check", "-", "-o", "json", given=queue).json["policies"]
    assert [warning in each for each in result["warnings"]] == ([True] if warning else [])


@pytest.mark.parametrize("command", ["check", "diff"])
@pytest.mark.parametrize(
    ("state", "warns"),
    [
        ({"cordoned": True}, True),
        ({"taints": ["node.kubernetes.io/not-ready:NoSchedule"]}, True),
        ({"taints": ["node.kubernetes.io/unreachable:NoExecute"]}, True),
        ({"taints": ["dedicated:NoSchedule"]}, False),
    ],
)
def test_nodes_that_take_no_pods_do_not_count_toward_a_guarantee(ask, command, state, warns):
    nodes = [node("n"), *(node(name, **state) for name in "xyz")]
    result = ask(nodes, "policy", command, "-", given=team("a", {"cpu": 8}))
    assert ("more than the nodes that are ready and not cordoned have" in result.err) == warns


@pytest.mark.parametrize(("guarantee", "warns"), [(2, False), (3, True)])
def test_nor_do_their_devices(ask, guarantee, warns):
    objects = [node("n"), node("x", cordoned=True), devices.device_class("gpu")]
    objects += (devices.resource_slice(name, devices.gpus(2)) for name in "nx")
    result = ask(objects, "policy", "check", "-", given=team("a", {f"gpu{OF_A_CLASS}": guarantee}))
    assert ("ready and not cordoned" in result.err) == warns


@pytest.mark.parametrize("scheduler", ["berth", "default-scheduler"])
@pytest.mark.parametrize(("on", "warns"), [("n", True), ("x", False)])
def test_pods_in_no_queue_are_in_a_guarantees_way_only_on_usable_nodes(ask, scheduler, on, warns):
    objects = [node("n"), node("x", cordoned=True), pod("service", cpu=3, on=on, scheduler=scheduler)]
    result = ask(objects, "policy", "diff", "-", given=team("a", {"cpu": 2}))
    assert ("That leaves 1 for guarantees of 2." in result.err) == warns


def test_explain_gives_the_place_in_line_and_what_would_let_the_pod_in(ask):
    waiting = [pod(name, cpu=1, namespace="a", priority=n) for name, n in (("low", 0), ("high", 5))]
    foreign = pod("foreign", namespace="a", scheduler="other", priority=9)
    objects = [*team("a", limit={"cpu": 4}), *filled_by("a"), node("idle"), *waiting, foreign]
    result = ask(objects, "explain", "low", "-n", "a")
    assert result.status == 1
    assert "over its limit of 4 cpu" in result.out
    assert "must free 1 cpu" in result.out
    assert "Queue: a. It is number 2 of 2 in the line of Queue a." in result.out


def test_explain_names_whom_a_pod_would_reclaim(ask):
    objects = [*LENT, pod("new", cpu=2, namespace="b")]
    data = ask(objects, "explain", "new", "-n", "b", "-o", "json").json["queue"]
    assert (data["name"], data["guaranteed"], data["used"]) == ("b", {"cpu": 2000}, {"cpu": 0})
    assert [(victim["queue"], victim["node"]) for victim in data["reclaims"]] == [("a", "n")] * 2
    text = ask(objects, "explain", "new", "-n", "b").out
    assert "Reclaim would make room" in text
    assert "Preemption would" not in text


def test_explain_names_whom_a_whole_gang_would_reclaim(ask):
    data = ask([*LENT, *gang_in("b", 1, 1)], "explain", "g0", "-n", "b", "-o", "json").json
    assert [victim["queue"] for victim in data["queue"]["reclaims"]] == ["a", "a"]


def test_explain_holds_a_gang_to_the_limit_that_each_member_is_within(ask):
    result = ask([node("n"), *team("a", limit={"cpu": 1}), *gang_in("a", 1, 1)], "explain", "g0", "-n", "a")
    assert result.status == 1
    assert "over its limit of 1 cpu" in result.out


def test_explain_says_nothing_of_queues_where_there_are_none(ask):
    assert "Queue" not in ask([node("n"), pod("p")], "explain", "p").out
    assert ask([node("n"), pod("p")], "explain", "p", "-o", "json").json["queue"] is None


def test_simulate_reclaims_and_shows_each_queues_use(ask):
    given = [pod("new", cpu=2, namespace="b")]
    data = ask(LENT, "simulate", "-f", "-", "-o", "json", given=given).json
    assert len(data["reclaimed"]) == 2
    assert data["reclaimed"] == data["preempted"]
    before, after = (
        [q["used"]["cpu"] for q in data["utilisation"][k]["queues"]] for k in ("before", "after")
    )
    assert (before, after) == ([4000, 0], [2000, 2000])
    text = ask(LENT, "simulate", "-f", "-", given=given).out
    assert text.count("(reclaimed)") == 2
    assert "4 -> 2" in text


def test_simulate_finds_the_nodes_that_make_a_reclaim_needless(ask):
    given = [pod("new", cpu=2, namespace="b")]
    data = ask(LENT, "simulate", "-f", "-", "--add-nodes", "auto:n", "-o", "json", given=given).json
    assert (len(data["addedNodes"]), data["reclaimed"]) == (1, [])
    assert [queue["used"]["cpu"] for queue in data["utilisation"]["after"]["queues"]] == [4000, 2000]


def test_simulate_applies_a_queue_in_place_of_its_namesake(ask):
    objects = [
        node("n"),
        *team("a", limit={"cpu": 4}),
        *(pod(f"p{i}", cpu=1, namespace="a") for i in range(3)),
    ]
    result = ask(objects, "simulate", "--include-pending", "--policy", "-", given=team("a", limit={"cpu": 1}))
    assert result.status == 1
    assert "a/p1 and 1 more: It would take Queue a over its limit of 1 cpu" in result.out


def test_diff_shows_what_new_queues_would_reclaim_and_let_start(ask):
    (a, first), (b, second) = team("a", {"cpu": 2}), team("b", {"cpu": 2})
    objects = [a, b, *filled_by("a"), pod("new", cpu=1, namespace="b")]
    result = ask(objects, "policy", "diff", "-", "-o", "json", given=[first, second])
    queues = result.json["queues"]
    assert [(each["from"], each["to"]) for each in queues["regrouped"]] == [(None, "a")] * 4 + [(None, "b")]
    assert [each["borrowed"] for each in queues["usage"]] == [{"cpu": 2000}, {}]
    assert (result.status, [each["namespace"] for each in queues["reclaimed"]]) == (1, ["a"])
    assert [(each["name"], each["after"]) for each in result.json["changed"]] == [("new", "n")]
    text = ask(objects, "policy", "diff", "-", given=[first, second]).out
    assert text.startswith("It would change the Queue of 5 pods.")
    assert "Reclaimed for pods that wait" in text


@pytest.mark.parametrize(
    ("waiting", "outcome"),
    [
        ([], "Nothing more would be reclaimed now, but what is borrowed can be when others need it."),
        ([pod("new", cpu=2, namespace="b")], "2 running pods would be reclaimed now."),
    ],
)
def test_diff_for_a_cut_in_a_guarantee_leads_with_what_changes(ask, waiting, outcome):
    objects, cut = (
        [*team("a", {"cpu": 4}), *team("b", {"cpu": 2}), *filled_by("a"), *waiting],
        team("a", {"cpu": 1}),
    )
    text = ask(objects, "policy", "diff", "-", given=cut).out
    assert text.splitlines()[:3] == [
        "Queue a: its guarantee of cpu would go from 4 to 1.",
        "Queue a would borrow 3 cpu, where it now borrows 0.",
        outcome,
    ]
    assert "0 pods" not in text
    assert ask(objects, "policy", "diff", "-", "-ojson", given=cut).json["queues"]["changes"] == [
        {"queue": "a", "field": "guaranteed", "resource": "cpu", "before": 4000, "after": 1000},
        {"queue": "a", "field": "borrowed", "resource": "cpu", "before": 0, "after": 3000},
    ]


@pytest.mark.parametrize(
    ("given", "first"),
    [
        (team("a", {"cpu": 2}, {"cpu": 9}), "Queue a: its limit of cpu would go from none to 9."),
        (team("a", {"cpu": 2}, weight=3), "Queue a: its weight would go from 1 to 3."),
        (
            team("a", {"cpu": 2}, minRuntimeSeconds=60),
            "Queue a: its minRuntimeSeconds would go from 0 to 60.",
        ),
        (team("a", {"cpu": 2}), "It would change no Queue's terms, and no pod's Queue."),
        (team("c"), "It would create 1 Queue."),
    ],
)
def test_diff_leads_with_any_other_change_to_a_queue(ask, given, first):
    assert ask(LENT, "policy", "diff", "-", given=given).out.splitlines()[0] == first


@pytest.mark.parametrize(("old", "new", "status"), [(9, 4, 0), (9, 3, 1), (2, 3, 0), (3, 2, 1)])
def test_diff_fails_only_for_a_limit_that_takes_a_queue_further_over(ask, old, new, status):
    objects = [*team("a", limit={"cpu": old}), *filled_by("a")]
    result = ask(objects, "policy", "diff", "-", given=team("a", limit={"cpu": new}))
    assert (result.status, f"a by {4 - new} cpu" in result.out) == (status, bool(status))


def test_the_metrics_labels_are_bounded_and_lose_no_queues_share():
    amounts = {f"example.com/r{i}": 1 for i in range(MOST_RESOURCES)} | {"cpu": "500m"}
    cluster = make_cluster(*(each for i in range(MOST_QUEUES + 4) for each in team(f"t{i}", amounts)))
    samples = next(m for m in queue_metrics(cluster.scheduler) if m.name == "berth_queue_guaranteed").samples
    assert len(samples) == (MOST_QUEUES + 1) * MOST_RESOURCES
    assert [s.value for s in samples if s.labels == {"queue": "(others)", "resource": "cpu"}] == [2]


@pytest.mark.parametrize(("amount", "millicores"), [(1.5, 1500), (0.1, 100), (2.0, 2000), (1e3, 10**6)])
def test_a_quantity_may_be_a_number_with_a_fraction(ask, amount, millicores):
    namespace, queue = team("a")
    queue["spec"] |= {"guaranteed": {"cpu": amount}, "limit": {"cpu": amount}}
    [use] = ask([node("n"), namespace], "policy", "diff", "-", "-o", "json", given=[queue]).json["queues"][
        "usage"
    ]
    assert use["guaranteed"] == use["limit"] == {"cpu": millicores}


@pytest.mark.parametrize("amount", [True, [1], {"value": 1}, "9" * 65, -0.5])
def test_check_names_the_key_of_an_amount_that_is_no_quantity(amount):
    _, queue = team("a")
    queue["spec"]["guaranteed"] = {"cpu": 1, "example.com/a": 1, "example.com/b": amount, "memory": "1Gi"}
    result = berth_command("policy", "check", "-", stdin=listed(queue))
    assert (result.status, "spec.guaranteed.example.com/b: " in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("resource", "amount", "warning"),
    [
        (
            "memory",
            "64m",
            "spec.limit.memory: 64m is 0.064 bytes, since m means thousandths; did you mean 64Mi?",
        ),
        ("ephemeral-storage", "2000m", "did you mean 2000Mi?"),
        ("memory", 512, "did you mean 512Mi or 512Gi?"),
        ("nvidia.com/gpu", 0.5, "0.5 is rounded up to 1"),
        ("memory", "1181116006400m", None),
        ("memory", 0, None),
        ("cpu", "64m", None),
    ],
)
def test_check_warns_of_an_amount_that_was_hardly_meant(resource, amount, warning):
    result = berth_command(
        "policy", "check", "-", "-ojson", stdin=listed(*team("a", limit={resource: amount}))
    )
    [checked] = result.json["policies"]
    assert (result.status, [warning in each for each in checked["warnings"]]) == (
        0,
        [True] if warning else [],
    )


def test_simulate_warns_of_such_amounts_in_manifests_and_in_queues(ask):
    given = [pod("p", memory="64m"), *team("a", limit={"memory": "8m"})]
    result = ask([node("n")], "simulate", "-f", "-", given=given)
    assert "(Pod p): spec.containers[0].resources.requests.memory: 64m is 0.064 bytes" in result.err
    assert (result.status, "Warning: Queue a: spec.limit.memory: 8m is" in result.err) == (0, True)


@pytest.mark.parametrize("scheduler", ["berth", "default-scheduler"])
def test_diff_says_that_a_first_queue_cannot_reclaim_from_the_pods_outside_it(ask, scheduler):
    namespace, queue = team("a", {"cpu": 2})
    service = pod("service", cpu=3, on="n", scheduler=scheduler)
    objects = [node("n", cpu=4), namespace, service, pod("job", cpu=2, namespace="a")]
    result = ask(objects, "policy", "diff", "-", "-o", "json", given=[queue])
    assert (result.status, result.json["changed"], result.json["queues"]["reclaimed"]) == (0, [], [])
    assert not any(use["borrowed"] for use in result.json["queues"]["usage"])
    [warning] = result.json["warnings"]
    assert "hold 3 cpu, and are never reclaimed. That leaves 1 for guarantees of 2." in warning
    assert ask(objects, "policy", "diff", "-", "-ojson", given=team("a", {"cpu": 1})).json["warnings"] == []


def test_diff_heeds_the_label_that_the_same_file_gives_a_namespace(ask):
    result = ask(filled_by("a"), "policy", "diff", "-", "-o", "json", given=team("a", limit={"cpu": 3}))
    assert (result.status, result.json["queues"]["overLimit"]) == (1, ["a"])
    objects = [*filled_by("a"), {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}]
    assert ask(objects, "policy", "diff", "-", "-ojson", given=team("a")).json["warnings"] == []
