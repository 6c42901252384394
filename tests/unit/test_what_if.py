"""`berth explain`, `simulate`, `snapshot` and `policy diff`, on clusters in files."""

import pytest

from berth.engine.reasons import PlaceInLine, Remedy, Stated, WaitReason
from berth.engine.stored_reasons import conditions_for
from berth.model.nodes.node import ZONE
from berth.testing import node, pod, policy
from tests.support.command import berth_command, listed
from tests.support.parts import (
    apart,
    budget,
    claim,
    container,
    drain,
    manifest,
    mounting,
    owned,
    storage_class,
    term,
    volume,
    workload,
)


@pytest.fixture
def ask(tmp_path):
    def run(objects, *args, manifests=()):
        (tmp_path / "cluster.json").write_bytes(listed(*objects))
        given = ("-f", "-") if manifests else ()
        return berth_command(*args, "--cluster", tmp_path / "cluster.json", *given, stdin=listed(*manifests))

    return run


def places(result):
    return {each["name"]: each["node"] for each in result.json["placed"]}


BUSY = [node("a"), node("b", taints=["x:NoSchedule"]), pod("old", on="a", cpu=3), pod("p", cpu=2, priority=5)]


def test_explain_gives_filters_victims_and_remedies(ask):
    result = ask(BUSY, "explain", "p", "-o", "json")
    assert (result.status, result.json["node"]) == (1, None)
    assert result.json["nodes"][0] == {
        "name": "a",
        "feasible": False,
        "reasons": ["Insufficient cpu"],
        "scores": {},
        "total": 0,
    }
    assert [(step["plugin"], step["removed"]) for step in result.json["filters"]] == [
        ("TaintToleration", 1),
        ("NodeResourcesFit", 1),
    ]
    assert result.json["preemption"] == {"node": "a", "victims": [{"namespace": "default", "name": "old"}]}
    assert result.json["remedies"] == [
        {"node": "a", "message": "a needs 1 more cpu"},
        {"node": "b", "message": "tolerate the taint `x` to open b"},
    ]


def test_a_running_pod_does_not_stand_in_its_own_way_and_one_node_can_be_asked_about(ask):
    assert ask(BUSY, "explain", "old").out.startswith(
        "default/old runs on a. Placed again now, it would go to a."
    )
    result = ask(BUSY, "explain", "old", "--node", "b")
    assert (result.status, "b is ruled out\n  node(s) had untolerated taint(s)" in result.out) == (1, True)


def test_a_forecast_gives_no_place_in_line_since_its_line_may_lack_pods(ask, monkeypatch):
    why = WaitReason("Unschedulable", (Stated("No room."),), Remedy(None, "add one"), PlaceInLine("a", 2))
    monkeypatch.setattr("berth.simulated.writes.conditions_for", lambda _: conditions_for(why))
    [pending] = ask([node("a")], "simulate", "-o", "json", manifests=[pod("p", cpu=9)]).json["pending"]
    assert pending["message"] == "No room. Nearest: add one."


def test_a_workload_is_explained_through_its_waiting_pod(ask):
    replicas = [
        owned(pod(name, on=on, cpu=3, labels={"pod-template-hash": "h"}), "web-h")
        for name, on in (("x", "a"), ("y", None))
    ]
    assert ask([node("a"), *replicas], "explain", "deploy/web").out.startswith("default/y fits none")
    assert "one more like x" in ask([node("a"), replicas[0]], "explain", "deployment.apps/web").err


def test_an_explanation_stays_on_one_screen_and_its_text_is_never_markup(ask):
    nodes = [node(f"n{i}", labels={"k": "v"}, cordoned=i % 2 == 0) for i in range(2000)]
    assert len(ask([*nodes, pod("p", cpu=1)], "explain", "p").out.splitlines()) < 24
    odd = ask(
        nodes, "explain", manifests=[pod("p", spec={"nodeSelector": {"k": "[/red]\x1b[2J:smile:"}})]
    ).out
    assert "k=[/red]\\x1b[2J:smile:" in odd
    assert "\x1b" not in odd


def test_every_kind_of_workload_is_expanded(ask):
    template = {"template": pod("t")}
    manifests = [
        pod("alone", scheduler="default-scheduler"),
        workload("Deployment", "d", 2, pod("t")),
        workload("ReplicaSet", "r", 0, pod("t")),
        workload("StatefulSet", "s", 1, pod("t"), ordinals={"start": 5}),
        manifest("Job", "j", spec={"parallelism": 9, "completions": 2, **template})
        | {"apiVersion": "batch/v1"},
        manifest("CronJob", "c", spec={"jobTemplate": {"spec": template}}) | {"apiVersion": "batch/v1"},
        manifest("ConfigMap", "unrelated"),
        manifest("Job", "volcano", spec={"tasks": [template]}) | {"apiVersion": "batch.volcano.sh/v1alpha1"},
    ]
    result = ask([node("a")], "simulate", "-o", "json", manifests=manifests)
    assert list(places(result)) == ["alone", "d-0", "d-1", "s-5", "j-0", "j-1", "c-0"]
    assert "the pods of 1 Job object(s)" in result.err


def test_a_stateful_sets_new_claims_take_a_local_volume_each(ask):
    static = storage_class(provisioner="kubernetes.io/no-provisioner")
    template = {"metadata": {"name": "data"}, "spec": claim("data")["spec"]}
    database = workload("StatefulSet", "db", 3, pod("db"), volumeClaimTemplates=[template])
    objects = [node("a"), node("b"), static, volume("v", on="a"), volume("w", on="b")]
    result = ask(objects, "simulate", "-o", "json", manifests=[database])
    assert (result.status, sorted(places(result).values())) == (1, ["a", "b"])
    assert "didn't find available persistent volumes" in result.json["pending"][0]["message"]


def test_a_simulation_preempts_and_is_repeatable(ask):
    result = ask(BUSY, "simulate", "-o", "json", manifests=[pod("new", cpu=2, priority=1)])
    assert (places(result), result.json["preempted"]) == (
        {"new": "a"},
        [{"namespace": "default", "name": "old", "node": "a", "message": "It would not be replaced."}],
    )
    nodes, web = [node(f"n{i}") for i in range(30)], [workload("Deployment", "web", 5, pod("t"))]
    runs = [places(ask(nodes, "simulate", "-o", "json", "--seed", seed, manifests=web)) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_a_drain_places_the_nodes_pods_again_and_leaves_its_daemons(ask):
    residents = [
        pod("x", on="a", cpu=3),
        pod("y", on="a", cpu=1),
        owned(pod("daemon", on="a"), kind="DaemonSet"),
    ]
    result = ask([node("a"), node("b", cpu=3), *residents], "simulate", "--drain", "a", "-o", "json")
    assert (result.status, places(result), [p["name"] for p in result.json["pending"]]) == (
        1,
        {"x": "b"},
        ["y"],
    )


@pytest.mark.parametrize(("replicas", "needed"), [(3, 0), (4, 1), (20, 6), (22, 7)])
def test_the_fewest_added_nodes_are_found_and_each_carries_the_daemons(ask, replicas, needed):
    objects = [node("a"), owned(pod("daemon", on="a", cpu=1), kind="DaemonSet")]
    web = [workload("Deployment", "web", replicas, pod("t", cpu=1))]
    result = ask(objects, "simulate", "--add-nodes", "auto:a", "-o", "json", manifests=web)
    assert (result.status, len(result.json["addedNodes"])) == (0, needed)


def test_a_policy_can_be_tried_and_what_cannot_be_run_here_is_named(ask):
    extended = policy(
        "far",
        plugins=[{"name": "Secret"}],
        extenders=[{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "f"}],
    )
    confined = policy("near", priority=1, nodeSelector={"matchLabels": {ZONE: "y"}})
    objects = [node("a", cpu=64), node("b", labels={ZONE: "y"}), extended]
    result = ask(objects, "simulate", "-o", "json", manifests=[pod("p", cpu=3), confined])
    assert places(result) == {"p": "b"}
    assert [word in result.err for word in ("the plugin Secret", "extenders of SchedulingPolicy far")] == [
        True,
        True,
    ]


def test_a_diff_shows_who_is_chosen_taken_moved_and_stranded(tmp_path):
    running = [pod(f"p{i}", on="ab"[i % 2], cpu=2, labels={"app": "web"}) for i in range(3)]
    nodes = node("a", labels={"pool": "small"}), node("b", taints=["maintenance:PreferNoSchedule"])
    (tmp_path / "c.json").write_bytes(
        listed(*nodes, *running, pod("theirs", on="b", scheduler="other"), policy("old"))
    )

    def diff(*policies):
        return berth_command(
            "policy", "diff", "-", "--cluster", tmp_path / "c.json", "-o", "json", stdin=listed(*policies)
        )

    result = diff(policy("new", nodeSelector={"matchLabels": {"pool": "small"}}))
    assert (result.status, len(result.json["chosen"]), {p["from"] for p in result.json["taken"]}) == (
        1,
        3,
        {"old"},
    )
    assert [change["after"] for change in result.json["changed"]] == [None]
    assert result.json["utilisation"]["after"]["resources"]["cpu"] == {"requested": 4000, "allocatable": 8000}
    assert diff(policy("new")).json["changed"] == []
    evicted = diff(drain(effect="PreferNoSchedule", alsoEvict=["Unmanaged"])).json["evicted"]
    assert [each["name"] for each in evicted] == ["p1"]
    draining = listed(drain(effect="PreferNoSchedule", alsoEvict=["Unmanaged"]))
    shown = berth_command("policy", "diff", "-", "--cluster", tmp_path / "c.json", stdin=draining)
    assert shown.out.startswith("It would drain 1 pod now.")


@pytest.mark.parametrize("style", ["json", "yaml"])
def test_a_snapshot_keeps_what_scheduling_reads_and_no_secrets(ask, tmp_path, style):
    secretive = container(cpu="3") | {"env": [{"name": "KEY", "value": "hunter2"}], "command": ["hunter2"]}
    objects = [
        *BUSY[:2],
        pod(
            "old",
            on="a",
            annotations={"note": "hunter2"},
            spec={"containers": [secretive], **apart(term({"a": "1e3"}))},
        ),
        policy("p", extenders=[{"urlPrefix": "http://me:hunter2@127.0.0.1:1/hunter2"}]),
        pod("p", cpu=2, labels={"a": "1e3"}),
    ]
    taken = ask(objects, "snapshot", "-o", style).out
    assert "hunter2" not in taken
    (tmp_path / "snapshot").write_text(taken)
    again = berth_command("explain", "p", "--cluster", tmp_path / "snapshot", "-o", "json")
    assert again.json == ask(objects, "explain", "p", "-o", "json").json


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        (
            pod("p", cpu="2 cores"),
            "(Pod p): spec.containers[0].resources.requests.cpu: '2 cores' is not a quantity",
        ),
        (pod("p", cpu=-1), "requests.cpu: must not be negative"),
        (
            pod("p", labels={"version": 1}),
            "metadata.labels.version: expected str, got int; put the value in quotes",
        ),
        (pod("p", spec={"affinity": {"nodeAfinity": {}}}), "the nearest valid name is 'nodeAffinity'"),
        (pod("p", spec={"nodeselector": {}}), "the nearest valid name is 'nodeSelector'"),
        (workload("Deployment", "d", 1, pod("t"), nodeSelector={}), "belongs in spec.template.spec"),
        (pod("p", spec={"containers": []}), "spec.containers: a pod needs at least one"),
        (workload("Deployment", "d", 10**12, pod("t")), "more than the limit of 150,000"),
        (
            workload("Deployment", "d", "3", pod("t")),
            "item 1 (Deployment d): spec.replicas: expected int, got str",
        ),
        (manifest("ConfigMap", "c"), "found no Pod, Deployment"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_place(ask, given, complaint):
    result = ask([node("a")], "simulate", manifests=[given])
    assert (result.status, result.out) == (2, "")
    assert complaint in result.err


@pytest.mark.parametrize(
    ("objects", "complaint"),
    [
        ([pod("p")], "found no nodes"),
        ([node("a", cpu="many"), pod("p")], "(Node a): status.capacity.cpu: 'many' is not a quantity"),
        ([{"kind": "Snapshot", "version": 2}], "reads snapshots of version 1, not 2"),
    ],
)
def test_a_bad_cluster_is_refused(ask, objects, complaint):
    result = ask(objects, "explain", "p")
    assert (result.status, complaint in result.err) == (2, True)


def test_generated_names_stay_apart_and_a_repeated_name_replaces(ask):
    generated = pod("", cpu=3) | {"metadata": {"generateName": "train-"}}
    twice = [workload("Deployment", "web", count, pod("t")) for count in (10, 2)]
    result = ask([node("a")], "simulate", "-o", "json", manifests=[generated, generated, *twice])
    assert (len(result.json["placed"]), len(result.json["pending"])) == (3, 1)


def test_a_new_claim_binds_to_a_new_volume_and_not_to_anothers(ask):
    taken = volume("taken", claimRef={"namespace": "other", "name": "z"})
    manifests = [
        volume("fresh", on="b") | {"status": None},
        claim("data"),
        claim("thief", volumeName="taken"),
    ]
    manifests += [pod("p", spec=mounting("data")), pod("q", spec=mounting("thief"))]
    assert places(ask([node("a"), node("b"), taken], "simulate", "-o", "json", manifests=manifests)) == {
        "p": "b"
    }


def test_a_drain_that_a_budget_would_stall_is_no_yes(ask):
    objects = [
        node("a"),
        node("b"),
        pod("x", on="a", labels={"app": "web"}),
        budget("web", {"app": "web"}, 0),
    ]
    result = ask(objects, "simulate", "--drain", "a")
    assert (result.status, "PodDisruptionBudget web allows no disruption" in result.out) == (1, True)


def test_a_remedy_counts_only_the_nodes_that_it_opens(ask):
    objects = [node("a"), *(node(name, taints=["x:NoSchedule"]) for name in "bc"), pod("p")]
    assert "to open 2 nodes" in ask(objects, "explain", "p", "--node", "b").out
