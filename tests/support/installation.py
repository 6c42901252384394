"""The chart as the real Helm installs it, on a control plane of its own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from berth.sandbox import Sandbox
from tests.support.harness import Cluster
from tests.support.helm import Helm
from tests.support.paths import CHART

NAMESPACE = "scheduling"
TAINTS = [{"key": "maintenance", "effect": "NoSchedule"}]


class Installation:
    """A Helm release named berth. Its policies are EvictionPolicies, which differ in `dryRun`."""

    def __init__(self, cluster, helm):
        self.cluster, self._helm = cluster, helm

    def helm(self, command, *args, **options):
        return self._helm(command, "berth", *args, "-n", NAMESPACE, **options)

    def deploy(self, *flags, chart=CHART, **dry_runs):
        """Installs or upgrades, with an EvictionPolicy for each keyword."""
        policies = [
            {"kind": "EvictionPolicy", "name": name, "spec": {"taints": TAINTS, "dryRun": dry_run}}
            for name, dry_run in dry_runs.items()
        ]
        self.helm("upgrade", chart, "--install", "-f", "-", *flags, input=json.dumps({"policies": policies}))

    def dry_runs(self):
        return {each["metadata"]["name"]: each["spec"]["dryRun"] for each in self._policies()}

    def uids(self):
        return {each["metadata"]["name"]: each["metadata"]["uid"] for each in self._policies()}

    def _policies(self):
        return self.cluster.list("EvictionPolicy")


@contextmanager
def new_installation(folder: Path, helm: str = "helm") -> Iterator[Installation]:
    """Nothing is installed yet, not even the CRDs."""
    with Sandbox(controllers=(), kubelets=False) as fresh:
        yield Installation(Cluster(fresh, NAMESPACE), Helm(folder, fresh.kubeconfig, helm))
