"""The shipped webhook, pointed at a replica on loopback."""

import asyncio
import json

import yaml

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.webhook.trust import Shared, share_certificate
from berth.testing import pod
from tests.support.harness import Cluster, Manifest
from tests.support.paths import MANIFESTS
from tests.support.waiting import wait_for

CONFIGURATIONS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def shipped() -> list[Manifest]:
    files = (MANIFESTS / "webhook" / name for name in ("webhooks.yaml", "rights.yaml"))
    return [each for file in files for each in yaml.safe_load_all(file.read_text())]


def install_webhook(cluster: Cluster, port: int) -> None:
    for each in shipped():
        if each["kind"] == "Service":
            # Nothing routes a cluster IP here. The certificate is still checked against the Service's name.
            each["spec"] = {"type": "ExternalName", "externalName": "127.0.0.1"}
        for webhook in each.get("webhooks", ()):
            webhook["clientConfig"]["service"]["port"] = port
            # A busy machine must not make it fail open.
            webhook["timeoutSeconds"] = 30
        cluster.create(each)


def route_to(cluster: Cluster, port: int) -> None:
    for kind in CONFIGURATIONS:
        names = [each["name"] for each in cluster.get(kind, "berth")["webhooks"]]
        change = {"webhooks": [{"name": name, "clientConfig": {"service": {"port": port}}} for name in names]}
        cluster.kubectl("patch", kind, "berth", "-p", json.dumps(change))


def certificate_of(cluster: Cluster, namespace: str) -> Shared:
    """Makes or reads the certificate and fills in each caBundle, as a replica in that namespace would."""
    account = cluster.sandbox.service_account_kubeconfig(namespace, "berth")
    asked = ("auth", "can-i", "--kubeconfig", account, "patch")
    for target in ("secret/berth-webhook", "mutatingwebhookconfiguration/berth"):
        wait_for(lambda target=target: cluster.sandbox.kubectl(*asked, target, check=False).startswith("yes"))

    async def share() -> Shared:
        async with Client(load_credentials(str(account), None)) as client:
            return await share_certificate(client, namespace)

    return asyncio.run(share())


def plain_pod(name: str = "p", **fields: object) -> Manifest:
    """One that names no scheduler."""
    plain = pod(name, **fields)
    del plain["spec"]["schedulerName"]
    return plain


def scheduler_given(cluster: Cluster, namespace: str, manifest: Manifest | None = None) -> str:
    """To a new pod there. Nothing is stored."""
    path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
    manifest = manifest or plain_pod()
    manifest["metadata"]["namespace"] = namespace
    return cluster.sandbox.api.request("POST", path, manifest)["spec"]["schedulerName"]
