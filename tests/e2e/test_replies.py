"""Each reply that Berth knows by its text, provoked from the real API server."""

import asyncio
import json
import ssl
from base64 import b64encode
from http.server import BaseHTTPRequestHandler

import pytest

from berth.kube.connection import replies
from berth.kube.connection.client import ApiError, Client
from berth.kube.connection.credentials import load_credentials
from berth.testing import node, pod
from tests.support.extender import LoopbackServer
from tests.support.parts import manifest

ADMISSION = "admissionregistration.k8s.io/v1"


def refusal(cluster, method, path, body=None):
    """What Berth's client raises, or None."""

    async def send():
        async with Client(load_credentials(cluster.kubeconfig)) as client:
            await client.request(method, path.replace("~", cluster.namespace), body, attempts=1)

    try:
        asyncio.run(send())
    except ApiError as error:
        return error
    return None


def removals(uid, query=""):
    web, options = "/api/v1/namespaces/~/pods/web", {"preconditions": {"uid": uid}}
    status = {"metadata": {"uid": uid}, "status": {"conditions": [{"type": "Marked", "status": "True"}]}}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}}
    return {
        "patch": ("PATCH", f"{web}/status{query}", status),
        "bind": (
            "POST",
            f"{web}/binding",
            {"metadata": {"name": "web", "uid": uid}, "target": {"name": "a"}},
        ),
        "delete": ("DELETE", web, options),
        "evict": ("POST", f"{web}/eviction{query}", eviction | {"deleteOptions": options}),
    }


def running(cluster):
    cluster.add(node("a"), pod("web", on="a", labels={"app": "web"}))
    return cluster.wait_phase("web", "Running")["metadata"]["uid"]


def budget(name):
    return manifest("PodDisruptionBudget", name, spec={"minAvailable": 1, "selector": {}})


def test_a_write_to_a_pod_that_was_replaced_or_deleted_says_that_it_is_gone(cluster):
    running(cluster)
    writes = removals("00000000-0000-0000-0000-000000000000")
    for name, write in writes.items():
        assert replies.is_gone(error := refusal(cluster, *write)), (name, error)
    cluster.delete("Pod", "web", grace=0)
    assert all(replies.is_gone(refusal(cluster, *write)) for write in writes.values())


def test_a_refusal_that_only_mentions_the_uid_does_not_say_that_the_pod_is_gone(cluster):
    write = removals(running(cluster), "?dryRun=All")["patch"]
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods/status"]}
    rule["resourceNames"] = ["web"]
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "!request.dryRun || object.metadata.uid == ''"}],
    }
    binding = {"policyName": "no", "validationActions": ["Deny"]}
    cluster.add(
        manifest("ValidatingAdmissionPolicy", "no", spec=spec) | {"apiVersion": ADMISSION},
        manifest("ValidatingAdmissionPolicyBinding", "no", spec=binding) | {"apiVersion": ADMISSION},
    )
    error = cluster.wait_for(lambda: refusal(cluster, *write))
    assert "metadata.uid" in error.message
    assert not replies.is_gone(error)


def test_a_budgets_refusal_names_it_and_two_budgets_surely_evict_nothing(cluster):
    evict = removals(running(cluster))["evict"]
    cluster.add(budget("first"))
    error = refusal(cluster, *evict)
    assert (error.status, error.throttled, replies.may_have_applied(error)) == (429, False, False)
    assert "The disruption budget first" in error.message
    cluster.add(budget("second"))
    error = refusal(cluster, *evict)
    assert (error.status, replies.may_have_applied(error)) == (500, False)


class Denier(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = {"uid": review.pop("request")["uid"], "allowed": False, "status": {"code": 500}}
        reply = json.dumps(review | {"response": answer}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


@pytest.mark.parametrize("trusted", [True, False], ids=["that denies", "that cannot be called"])
def test_a_500_from_a_webhook_surely_changed_nothing(cluster, trusted):
    evict = removals(running(cluster), "?dryRun=All")["evict"]
    folder, tls = cluster.sandbox.folder, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "apiserver.crt", folder / "apiserver.key")
    rule = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
    with LoopbackServer(Denier, tls) as server:
        authority = b64encode((folder / "ca.crt").read_bytes()).decode() if trusted else None
        webhook = {
            "name": "no.example.com",
            "clientConfig": {"url": server.address, "caBundle": authority},
            "rules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        cluster.add(
            manifest("ValidatingWebhookConfiguration", "no", webhooks=[webhook]) | {"apiVersion": ADMISSION}
        )
        error = cluster.wait_for(lambda: refusal(cluster, *evict))
    assert ("denied the request" in error.message) is trusted
    assert (error.status, replies.from_admission(error), replies.may_have_applied(error)) == (
        500,
        True,
        False,
    )


def test_an_event_in_a_namespace_that_is_going_or_gone_is_refused_as_such(cluster):
    cluster.create_namespace("going")
    cluster.delete("Namespace", "going")
    for name, status in (("going", 403), ("gone", 404)):
        event = {"metadata": {"generateName": "e"}, "involvedObject": {"namespace": name}}
        path = f"/api/v1/namespaces/{name}/events"
        error = cluster.wait_for(lambda path=path, event=event: refusal(cluster, "POST", path, event))
        assert (error.status, replies.namespace_is_going(error)) == (status, True)


def test_a_list_from_the_future_is_refused_as_such(cluster):
    future = f"/api/v1/nodes?resourceVersionMatch=NotOlderThan&resourceVersion={10**12}"
    assert replies.is_ahead_of_the_server(refusal(cluster, "GET", future))
