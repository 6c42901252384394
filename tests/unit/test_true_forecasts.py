"""`berth simulate` and `explain` give what would happen, or say what they could not know."""

import pytest

from berth.testing import node, pod
from tests.support import devices
from tests.support.command import berth_command, listed
from tests.support.forecasts import daemon_set, guard, pending, places
from tests.support.parts import manifest, mounting, owned, team, workload
from tests.support.policies import policy


@pytest.fixture
def ask(tmp_path):
    def run(objects, *args, given=()):
        (path := tmp_path / "cluster.json").write_bytes(listed(*objects))
        files = ("-f", "-") if given else ()
        return berth_command(*args, *files, "--cluster", path, stdin=listed(*given))

    return run


def web(replicas, image="pause", cpu=1, scheduler="berth", **fields):
    member = pod("web", cpu=cpu, scheduler=scheduler)
    member["spec"]["containers"][0]["image"] = image
    return workload("Deployment", "web", replicas, member, **fields)


def running(replicas, **fields):
    labels = {"app": "web", "pod-template-hash": "old"}
    return [owned(pod(f"old{i}", cpu=1, on="a", labels=labels, **fields), "web-old") for i in range(replicas)]


def replica_set(scheduler="berth"):
    made = web(1, scheduler=scheduler) | {"kind": "ReplicaSet"}
    return made | {"metadata": {"name": "web-old", "uid": "web-old"}}


def rolling(**limits):
    return {"strategy": {"rollingUpdate": limits}}


@pytest.mark.parametrize(
    ("replicas", "cpus", "fields", "placed"),
    [
        (3, 3, {}, 0),
        (3, 4, {}, 3),
        (4, 4, {}, 4),
        (4, 4, rolling(maxUnavailable=0), 0),
        (4, 4, rolling(maxUnavailable="24%", maxSurge="100%"), 0),
        (3, 3, rolling(maxUnavailable=1), 3),
        (3, 3, rolling(maxSurge=0), 3),
        (3, 3, {"strategy": {"type": "Recreate"}}, 3),
    ],
)
def test_a_new_image_rolls_out_only_as_far_as_there_is_room(ask, replicas, cpus, fields, placed):
    objects = [node("a", cpu=cpus), *running(replicas)]
    result = ask(objects, "simulate", "-ojson", given=[web(replicas, "next", **fields)])
    assert (result.status, len(places(result)), len(pending(result))) == (
        not placed,
        placed,
        replicas - placed,
    )
    assert all("maxUnavailable comes to 0" in why for why in pending(result).values())
    assert result.json["utilisation"]["after"]["resources"]["cpu"]["requested"] == replicas * 1000


@pytest.mark.parametrize(("cpus", "placed"), [(2, 0), (3, 0), (4, 3)])
def test_more_replicas_come_from_the_old_template_before_the_rollout_begins(ask, cpus, placed):
    result = ask([node("a", cpu=cpus), *running(2)], "simulate", "-ojson", given=[web(3, "next")])
    assert (len(places(result)), len(pending(result))) == (placed, 3 - placed)


def test_a_rollout_can_be_helped_by_a_node_and_held_by_a_queue(ask):
    objects, given = [node("a", cpu=2), *running(2)], [web(2, "next")]
    result = ask(objects, "simulate", "-ojson", "--add-nodes", "auto:a", given=given)
    assert (result.status, result.json["addedNodes"]) == (0, ["a-new-1"])
    _, queue = team("all", limit={"cpu": 2}, namespaceSelector={})
    result = ask([*objects, node("b"), queue], "simulate", "-ojson", given=given)
    assert "over its limit of 2 cpu" in pending(result)["web-0"]


def test_a_surge_pod_preempts_what_the_finished_rollout_would_not(ask):
    update = web(1, "next")
    update["spec"]["template"]["spec"]["priority"] = 9
    objects = [node("a", cpu=2), *running(1, priority=9), pod("batch", cpu=1, on="a")]
    assert [p["name"] for p in ask(objects, "simulate", "-ojson", given=[update]).json["preempted"]] == [
        "batch"
    ]


def test_a_blue_green_rollout_needs_room_for_a_second_set(ask):
    rollout = web(2, "next", strategy={"blueGreen": {}}) | {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Rollout",
    }
    old = running(2)
    for each in old:
        each["metadata"]["labels"] = {"app": "web", "rollouts-pod-template-hash": "old"}
    assert [ask([node("a", cpu=cpus), *old], "simulate", given=[rollout]).status for cpus in (3, 4)] == [1, 0]


@pytest.mark.parametrize(("cpus", "notes"), [(2, 1), (3, 0)])
def test_a_template_that_looks_unchanged_fits_with_a_note_if_a_rollout_would_not(ask, cpus, notes):
    result = ask([node("a", cpu=cpus), *running(2)], "simulate", "-ojson", given=[web(2, cpu="1000m")])
    assert (result.status, ["such as env" in each for each in result.json["leftOut"]]) == (0, [True] * notes)


def test_an_image_that_a_webhook_rewrote_is_no_change_but_a_checksum_is(ask):
    [old] = running(1, annotations={"checksum": "1"})
    old["spec"]["containers"][0]["image"] = "mirror/pause"
    objects, update = [node("a", cpu=1), old, replica_set()], web(1)
    assert ask(objects, "simulate", given=[update]).status == 0
    update["spec"]["template"]["metadata"]["annotations"] = {"checksum": "2"}
    assert ask(objects, "simulate", given=[update]).status == 1


def test_the_surge_of_a_daemon_set_is_named_as_left_out(ask):
    agent = daemon_set("agent", pod("t"))
    agent["spec"]["updateStrategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    assert "the maxSurge of DaemonSet agent" in ask([node("a")], "simulate", given=[agent]).err


def test_a_drain_names_the_kinds_that_the_clusters_file_lacks(ask, tmp_path):
    objects = [node("a"), node("b"), *running(4)]
    headline = ask(objects, "simulate", "--drain", "a").out.splitlines()[0]
    assert headline.startswith("4 of 4 pods fit. Left out: any poddisruptionbudgets,")
    assert ("replicasets" in headline, "persistentvolumes" in headline) == (True, False)

    fuller = [*objects, guard(minAvailable=1), replica_set(), pod("db", on="a", spec=mounting("data"))]
    (path := tmp_path / "snapshot.json").write_text(ask(fuller, "snapshot").out)
    result = berth_command("simulate", "--drain", "a", "--cluster", path, "-ojson")
    [gaps] = (each for each in result.json["leftOut"] if "berth snapshot" in each)
    named = [kind in gaps for kind in ("poddisruptionbudgets", "replicasets", "persistentvolumes")]
    assert named == [False, False, True]


@pytest.mark.parametrize("command", ["simulate", "explain"])
def test_any_answer_from_kubectls_output_names_the_kinds_that_it_lacks(ask, command):
    exported = node("a")
    exported["metadata"]["resourceVersion"] = "7"
    [gaps] = ask([exported, *running(1)], command, "-ojson", given=[pod("new")]).json["leftOut"]
    kinds = "namespaces, schedulingpolicies, queues, limitranges, resourcequotas, priorityclasses"
    assert gaps.startswith(f"any {kinds} that")


@pytest.mark.parametrize(
    ("api_version", "kind", "complaint"),
    [
        ("apps/v1", "deployment", "kind: unknown kind 'deployment'; did you mean 'Deployment'?"),
        ("apps/v1", "Deploymnet", "did you mean 'Deployment'?"),
        (None, "statefulset", "did you mean 'StatefulSet'?"),
        ("v1", "Pdo", "did you mean 'Pod'?"),
        ("batch/v1", "Jobs", "did you mean 'Job'?"),
        ("policy/v1", "PodDisruptionbudget", "did you mean 'PodDisruptionBudget'?"),
        ("jobset.x-k8s.io/v1alpha2", "Jobset", "did you mean 'JobSet'?"),
        ("v1", "Deployment", "apiVersion: Berth reads a Deployment as apps/v1, not v1"),
        ("extensions/v1beta1", "DaemonSet", "as apps/v1, not extensions/v1beta1"),
        ("batch/v1beta1", "CronJob", "as batch/v1, not batch/v1beta1"),
        ("policy/v1beta1", "PodDisruptionBudget", "as policy/v1, not policy/v1beta1"),
        ("storage.k8.io/v1", "StorageClass", "as storage.k8s.io/v1, not storage.k8.io/v1"),
        ("resource.k8s.io/v1alpha3", "ResourceClaimTemplate", "not resource.k8s.io/v1alpha3"),
        ("resource.k8s.io/v2", "DeviceClass", "not resource.k8s.io/v2"),
    ],
)
def test_a_mistyped_kind_or_version_is_an_error_in_any_file(ask, api_version, kind, complaint):
    wrong = manifest(kind, "x") | {"apiVersion": api_version}
    for objects, given in ([node("a")], [web(1), wrong]), ([node("a"), wrong], [web(1)]):
        result = ask(objects, "simulate", given=given)
        assert (result.status, f"({kind} x): " in result.err, complaint in result.err) == (2, True, True)


@pytest.mark.parametrize(
    ("api_version", "kind", "left_out"),
    [
        ("v1", "ConfigMap", None),
        ("v1", "ResourceQuota", None),
        ("storage.k8s.io/v1", "VolumeAttributesClass", None),
        ("serving.knative.dev/v1", "Service", "1 Service"),
        ("batch.volcano.sh/v1alpha1", "Job", "1 Job"),
        ("apps.openshift.io/v1", "DeploymentConfig", "1 DeploymentConfig"),
        ("metrics.k8s.io/v1beta1", "PodMetrics", "1 PodMetrics"),
        (None, "RayCluster", "1 RayCluster"),
        ("scheduling.x-k8s.io/v9", "PodGroup", "PodGroup scheduling.x-k8s.io/v9 apart from"),
    ],
)
def test_the_kinds_of_other_projects_are_no_error(ask, api_version, kind, left_out):
    given = [web(1), manifest(kind, "x") | {"apiVersion": api_version}]
    result = ask([node("a"), pod("p", on="a")], "simulate", "-ojson", given=given)
    assert (result.status, [left_out in each for each in result.json["leftOut"]]) == (
        0,
        [True] if left_out else [],
    )


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1beta1"])
@pytest.mark.parametrize(("count", "status"), [(2, 0), (3, 1)])
def test_the_beta_versions_of_the_device_kinds_are_read(ask, version, count, status):
    large = f'device.attributes["{devices.DRIVER}"].model == "large"'
    gpus = [
        devices.device(name, {"model": model})
        for name, model in zip("abc", ("large", "small", "large"), strict=True)
    ]
    template = devices.claim_template("t", devices.request("gpu", large, count=count))
    given = [devices.device_class(), devices.resource_slice("a", gpus), template]
    if version == "v1beta1":
        [request] = template["spec"]["spec"]["devices"]["requests"]
        request |= request.pop("exactly")
        given[1]["spec"]["devices"] = [{"name": each.pop("name"), "basic": each} for each in gpus]
    given = [each | {"apiVersion": f"resource.k8s.io/{version}"} for each in given]
    user = devices.claimant("p", templates=["t"])
    for objects, files in ([node("a")], [*given, user]), ([node("a"), *given], [user]):
        result = ask(objects, "simulate", given=files)
        assert (result.status, f"resource.k8s.io/{version};" in result.err) == (status, version != "v1")


def test_a_slice_among_the_manifests_may_give_its_devices_a_capacity(ask):
    given = [devices.resource_slice("a", devices.gpus(1, capacity={"memory": "80Gi"})), web(1)]
    assert ask([node("a")], "simulate", given=given).status == 0


def labelled(name):
    return manifest("Namespace", "default", labels=name and {"berth.dev/scheduler": name})


def confining(**spec):
    return policy("SchedulingPolicy", {"nodeSelector": {"matchLabels": {"pool": "none"}}, **spec})


@pytest.mark.parametrize("command", ["simulate", "explain"])
@pytest.mark.parametrize(("name", "status"), [("batch", 1), ("berth", 0), ("unserved", 0), (None, 0)])
def test_a_new_pod_gets_the_policy_of_the_name_in_its_namespaces_label(ask, command, name, status):
    objects = [node("a"), labelled(name), confining(schedulerNames=["batch"])]
    result = ask(objects, command, given=[web(1, scheduler="default-scheduler")])
    assert result.status == status
    if command == "explain":
        assert ("Berth will not schedule" in result.out) == (name in ("unserved", None))


@pytest.mark.parametrize("args", [("simulate", "--drain", "a"), ("explain", "deploy/web")])
@pytest.mark.parametrize(
    ("name", "present", "written", "status"),
    [
        ("berth", "default-scheduler", "default-scheduler", 1),
        (None, "berth", "default-scheduler", 0),
        (None, "berth", "berth", 1),
        ("berth", "other", "other", 0),
    ],
)
def test_a_replacement_goes_to_the_scheduler_that_the_label_names_now(
    ask, args, name, present, written, status
):
    objects = [node("a"), node("b"), labelled(name), confining(), replica_set(written)]
    assert ask([*objects, *running(1, scheduler=present)], *args).status == status


def test_a_pod_that_opts_out_is_not_adopted(ask):
    given = [pod("p", scheduler="default-scheduler", labels={"berth.dev/scheduler": "none"})]
    assert "Berth will not schedule" in ask([node("a"), labelled("berth")], "explain", given=given).out
