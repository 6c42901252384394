"""The ways to install Berth give the same objects, and the real Helm manages them on a real API server."""

import base64
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from berth.files.policy_files import KINDS
from berth.sandbox import Sandbox
from berth.sandbox.binaries import find_binaries
from berth.testing import node
from tests.support.command import berth_command
from tests.support.harness import Cluster
from tests.support.helm import VERSIONS, Helm, HelmFailed
from tests.support.paths import CHART, MANIFESTS, ROOT
from tests.support.webhook import certificate_of

DEFINITION = "CustomResourceDefinition"
WEBHOOK = "webhook: {enabled: true}"


def by_name(text):
    documents = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


def kustomized(folder):
    command = [find_binaries() / "kubectl", "kustomize", folder]
    return by_name(subprocess.run(command, check=True, capture_output=True).stdout)


def pod_of(objects):
    return objects["Deployment", "berth"]["spec"]["template"]["spec"]


def assert_same(chart, kustomization):
    """Helm makes the namespace itself, and is told to keep the definitions."""
    del kustomization["Namespace", "berth-system"]
    for (kind, _), each in chart.items():
        if kind == DEFINITION:
            assert each["metadata"].pop("annotations") == {"helm.sh/resource-policy": "keep"}
    assert chart == kustomization


@pytest.fixture
def render(tmp_path):
    def objects(values="{}", namespace="berth-system", chart=CHART, helm="helm"):
        return by_name(
            Helm(tmp_path, name=helm)("template", "berth", chart, "-n", namespace, "-f", "-", input=values)
        )

    return objects


def test_berth_manifests_prints_the_kustomization():
    printed = by_name(berth_command("manifests").out)
    assert printed == kustomized(MANIFESTS)
    first_inside = next(key for key, each in printed.items() if "namespace" in each["metadata"])
    assert list(printed).index(("Namespace", "berth-system")) < list(printed).index(first_inside)
    assert by_name(berth_command("manifests", "--crds").out) == kustomized(MANIFESTS / "crds")


def test_berth_manifests_takes_an_image():
    printed = by_name(berth_command("manifests", "--image", "example.com/berth:7").out)
    assert pod_of(printed)["containers"][0]["image"] == "example.com/berth:7"
    for flags in (["--image", "a b"], ["--image", ""], ["--image", "berth", "--crds"]):
        refused = berth_command("manifests", *flags)
        assert (refused.status, refused.out, refused.err[:14]) == (2, "", "berth: --image")


def test_the_chart_equals_the_kustomization(render):
    assert_same(render(), kustomized(MANIFESTS))


def test_the_chart_equals_the_kustomization_with_the_webhook(render, tmp_path):
    kustomization = shutil.copytree(MANIFESTS, tmp_path / "manifests") / "kustomization.yaml"
    kustomization.write_text(kustomization.read_text().replace("# components:", "components:"))
    chart = render(WEBHOOK)
    assert ("MutatingWebhookConfiguration", "berth") in chart
    assert_same(chart, kustomized(kustomization.parent))


def test_nothing_names_the_usual_namespace_in_another(render):
    assert "berth-system" not in json.dumps(list(render(WEBHOOK, namespace="123").values()))


def test_the_values_reach_the_deployment(render):
    digest = f"sha256:{'a' * 64}"
    objects = render(f"""
        image: {{repository: example.com:5000/b, digest: {digest}, pullPolicy: Never, pullSecrets: [s]}}
        replicas: 0
        resources: {{requests: {{cpu: 1}}, limits: {{memory: 2Gi}}}}
        nodeSelector: {{pool: system}}
        tolerations: [{{key: system, operator: Exists}}]
        schedulerNames: [berth, batch]
        extraArgs: [--no-eviction]
    """)
    pod = pod_of(objects)
    [container] = pod["containers"]
    assert objects["Deployment", "berth"]["spec"]["replicas"] == 0
    assert container["image"] == f"example.com:5000/b@{digest}"
    assert (container["imagePullPolicy"], pod["imagePullSecrets"]) == ("Never", [{"name": "s"}])
    assert container["resources"] == {"requests": {"cpu": 1, "memory": "256Mi"}, "limits": {"memory": "2Gi"}}
    assert container["args"][-3:] == ["--scheduler-name", "berth,batch", "--no-eviction"]
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "system"}
    assert pod["tolerations"] == [{"key": "system", "operator": "Exists"}]


def test_plugins_and_monitoring_arrive_as_they_are_written(render):
    source = "def f():\n    return '{{ berth-system }}'\n"
    wanted = {"enabled": True, "labels": {"release": "prometheus"}}
    values = {"plugins": {"f.py": source}, "podMonitor": wanted, "alerts": wanted, "dashboard": wanted}
    objects = render(json.dumps(values))
    pod, folder = objects["Deployment", "berth"]["spec"]["template"], MANIFESTS / "monitoring"
    [mounted] = (each["configMap"]["name"] for each in pod["spec"]["volumes"] if "configMap" in each)
    assert objects["ConfigMap", mounted]["data"] == {"f.py": source}

    monitor, rules = objects["PodMonitor", "berth"], objects["PrometheusRule", "berth"]
    dashboard = objects["ConfigMap", "berth-dashboard"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert (
        monitor["spec"]["podMetricsEndpoints"][0]["port"] == pod["spec"]["containers"][0]["ports"][0]["name"]
    )
    assert rules["spec"] == yaml.safe_load((folder / "alerts.yaml").read_text())
    assert json.loads(dashboard["data"]["berth.json"]) == json.loads((folder / "dashboard.json").read_text())
    assert {each["metadata"]["labels"]["release"] for each in (monitor, rules, dashboard)} == {"prometheus"}


@pytest.mark.parametrize("helm", VERSIONS)
def test_the_values_take_every_kind_of_policy(render, helm):
    objects = render(json.dumps({"policies": [{"kind": kind, "name": "p"} for kind in KINDS]}), helm=helm)
    assert {kind for kind, name in objects if name == "p"} == set(KINDS)


@pytest.mark.parametrize(
    ("values", "place"),
    [
        ("replicaCount: 1", "replicaCount"),
        ("image: {repository: 'example.com/berth:1'}", "repository"),
        ("schedulerNames: [Not A Name]", "schedulerNames"),
        ("plugins: {cool: pass}", "cool"),
        ("policies: [{kind: Policy, name: p}]", "kind"),
    ],
)
def test_the_schema_refuses_a_bad_value_and_names_it(render, values, place):
    with pytest.raises(HelmFailed, match=f"(?s)schema.*{place}"):
        render(values)


def test_a_chart_that_lost_its_link_says_so(render, tmp_path):
    copy = shutil.copytree(CHART, tmp_path / "chart", ignore=shutil.ignore_patterns("manifests"))
    with pytest.raises(HelmFailed, match="symbolic link"):
        render(chart=copy)


def test_a_release_has_one_version_and_its_chart_needs_no_checkout(render, tmp_path):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)
    settings = (f"BIN={Path(sys.executable).parent}", f"DIST={tmp_path / 'dist'}")
    subprocess.run(["make", "-C", ROOT, "-o", ".venv/installed", "wheel", "chart", *settings], check=True)
    packaged, wheel = sorted((tmp_path / "dist").iterdir())
    assert (packaged.name, wheel.name.split("-")[1]) == (f"berth-{version}.tgz", version)
    assert_same(render(chart=packaged), kustomized(MANIFESTS))


def test_helm_installs_upgrades_and_uninstalls(tmp_path):
    # An earlier chart, whose Queues lack a field.
    older = shutil.copytree(CHART, tmp_path / "older")
    queues = older / "manifests/crds/queues.yaml"
    queues.write_text(queues.read_text().replace(" minRuntimeSeconds:", " retired:"))

    def values(**spec):
        return json.dumps(
            {"policies": [{"kind": "Queue", "name": "q", "spec": {"namespaceSelector": {}, **spec}}]}
        )

    with Sandbox(controllers=["deployment", "replicaset", "serviceaccount"], taint_new_nodes=False) as fresh:
        fresh.start_scheduler()
        cluster, helm = Cluster(fresh, "scheduling"), Helm(tmp_path, fresh.kubeconfig)
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.patch("Namespace", "scheduling", {"metadata": {"labels": restricted}})
        cluster.add(*(node(name, labels={"kubernetes.io/os": "linux"}) for name in "ab"))
        flags = ("-n", "scheduling", "--wait", "--timeout=60s", "-f", "-")

        with pytest.raises(HelmFailed, match="Helm 3 cannot add Queue q together with its CRD"):
            Helm(tmp_path, fresh.kubeconfig, "helm3")("install", "berth", older, *flags, input=values())
        helm("install", "berth", older, *flags, input=values(weight=2))
        assert sorted(cluster.placements().values()) == ["a", "b"]
        made = cluster.get("Queue", "q")
        assert (made["spec"]["weight"], "minRuntimeSeconds" in made["spec"]) == (2, False)
        mine = {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulingPolicy", "metadata": {"name": "mine"}}
        cluster.create(mine)

        helm("upgrade", "berth", CHART, "--set=image.tag=next", *flags, input=values(weight=3))
        assert set(cluster.kubectl("get", "deploy", "-o=jsonpath={..image}").split()) == {
            "localhost/berth:next"
        }
        cluster.wait_for(lambda: "minRuntimeSeconds" in cluster.get("Queue", "q")["spec"])
        updated = cluster.get("Queue", "q")
        assert (updated["metadata"]["uid"], updated["spec"]["weight"]) == (made["metadata"]["uid"], 3)

        installed = by_name(helm("get", "manifest", "berth", "-n", "scheduling"))
        helm("uninstall", "berth", "-n", "scheduling")
        assert {kind for kind, name in installed if cluster.find(kind, name)} == {DEFINITION, "Queue"}
        assert cluster.find("SchedulingPolicy", "mine")

        # What was kept is taken over again.
        helm("install", "berth", CHART, "-n", "scheduling", "-f", "-", input=values(weight=4))
        assert cluster.get("Queue", "q")["spec"]["weight"] == 4

        # Berth's account can fill in the certificate, and an upgrade leaves it there.
        again = ("upgrade", "berth", CHART, "-n", "scheduling", "--set=webhook.enabled=true")
        again += ("--reset-then-reuse-values",)
        helm(*again)
        shared = certificate_of(cluster, "scheduling")
        helm(*again, "--set=image.tag=last")
        for webhook in cluster.get("MutatingWebhookConfiguration", "berth")["webhooks"]:
            assert base64.b64decode(webhook["clientConfig"]["caBundle"]) == shared.pair.certificate
        assert certificate_of(cluster, "scheduling") == shared
        assert cluster.find("Queue", "q")
