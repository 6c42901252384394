"""Manifests for the tests of `berth simulate`, with and without a control plane."""

from berth.model.nodes.node import HOSTNAME, ZONE
from berth.testing import pod
from tests.support.command import berth_command, listed
from tests.support.parts import claim, expression, manifest, storage_class, volume, workload

SCRATCH = {
    "volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("any")["spec"]}}}]
}
LOCAL_DRIVER = [storage_class(), manifest("CSIDriver", "csi.example.com", spec={"storageCapacity": True})]


def simulate_on_a_snapshot(folder, objects, *args, manifests=(), output="json"):
    """The snapshot must keep all that the forecast needs."""
    snapshot = folder / "snapshot.json"
    snapshot.write_text(berth_command("snapshot", "--cluster", "-", stdin=listed(*objects)).out)
    given = ("-f", "-") if manifests else ()
    return berth_command(
        "simulate", *args, "--cluster", snapshot, "-o", output, *given, stdin=listed(*manifests)
    )


def guard(name="guard", app="web", status=None, **spec):
    """A PodDisruptionBudget."""
    selector = {"matchLabels": {"app": app}}
    return manifest("PodDisruptionBudget", name, spec={"selector": selector, **spec}, status=status)


def capacity(node, size="10Gi", key=HOSTNAME):
    topology = {"matchLabels": {key: node}}
    return manifest("CSIStorageCapacity", node, storageClassName="disk", nodeTopology=topology, capacity=size)


def volume_in(name, value, key=ZONE, **fields):
    terms = [{"matchExpressions": [expression(key, "In", value)]}]
    return volume(name, nodeAffinity={"required": {"nodeSelectorTerms": terms}}, **fields)


def database(replicas, cpu=1, size="1Gi"):
    template = {"metadata": {"name": "data"}, "spec": claim("data", size)["spec"]}
    member = pod("db", cpu=cpu)
    return workload("StatefulSet", "db", replicas, member, serviceName="db", volumeClaimTemplates=[template])


def daemon_set(name, member):
    made = workload("DaemonSet", name, None, member)
    del made["spec"]["replicas"]
    return made


def places(result):
    return {each["name"]: each["node"] for each in result.json["placed"]}


def pending(result):
    return {each["name"]: each["message"] for each in result.json["pending"]}
