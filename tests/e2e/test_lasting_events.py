"""An event that says why a pod waits lasts as long as the wait, on a server that forgets events quickly."""

import asyncio

from berth.engine.settings import Settings
from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.writes import reminders
from berth.sandbox import Sandbox
from berth.service.options import Address, Options
from berth.service.scheduling import Scheduling
from berth.testing import node, pod
from tests.support.harness import Cluster
from tests.support.parts import drain
from tests.support.paths import MANIFESTS


def scenario(cluster):
    def reasons():
        return {(event["involvedObject"]["name"], event["reason"]) for event in cluster.list("Event")}

    cluster.wait_event("big", "FailedScheduling")
    cluster.wait_event("exempt", "EvictionSkipped")
    for name in ("deleted", "terminating", "taken", "placed"):
        cluster.wait_event(name, "FailedScheduling")
    cluster.wait_event("relieved", "EvictionSkipped")
    cluster.delete("Pod", "deleted")
    cluster.patch("Pod", "terminating", {"metadata": {"finalizers": ["example.com/keep"]}})
    cluster.delete("Pod", "terminating")
    binding = {"metadata": {"name": "taken"}, "target": {"name": "elsewhere"}}
    cluster.sandbox.api.request("POST", f"/api/v1/namespaces/{cluster.namespace}/pods/taken/binding", binding)
    cluster.patch("Node", "b", {"spec": {"taints": None}})
    cluster.wait_bound("placed")
    # The events of what is over were written after the others, and have expired.
    cluster.wait_for(lambda: reasons() == {("big", "FailedScheduling"), ("exempt", "EvictionSkipped")})


def test_a_reason_that_still_holds_outlives_the_servers_expiry_and_others_do_not(monkeypatch):
    monkeypatch.setattr(reminders, "PERIOD", 0.5)
    with Sandbox(
        controllers=(), kubelets=False, taint_new_nodes=False, apiserver_args=["--event-ttl=3s"]
    ) as box:
        box.kubectl("apply", "-k", MANIFESTS / "crds")
        box.kubectl("wait", "crd", "--all", "--for=condition=Established")
        cluster = Cluster(box, "waiting")
        cluster.add(*(node(name, taints=["maintenance:NoSchedule"]) for name in "ab"), drain())
        cluster.add(pod("exempt", on="a"), pod("relieved", on="b"), pod("placed"))
        cluster.add(*(pod(name, cpu=9) for name in ("big", "deleted", "terminating", "taken")))

        async def operate():
            async with Client(load_credentials(box.kubeconfig)) as client:
                options = Options(Settings(), Address("127.0.0.1", 0), None, None, leader_elect=False)
                scheduling = Scheduling(client, options, on_failure=lambda: None)
                scheduling.start()
                try:
                    await asyncio.to_thread(scenario, cluster)
                finally:
                    await scheduling.stop()
                assert scheduling.failed is None

        asyncio.run(operate())
