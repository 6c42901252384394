"""Another scheduler's mutating webhook, on loopback. Like HAMi's, it leaves a pod that names a scheduler."""

import base64
import json
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from berth.kube.webhook.certificates import issue
from tests.support.harness import Cluster

SCHEDULER, SHARED_GPU = "gpu-sharing", "example.com/gpu-memory"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        spec, response = request["object"]["spec"], {"uid": request["uid"], "allowed": True}
        wants_a_share = any(
            SHARED_GPU in each["resources"].get("requests", ()) for each in spec["containers"]
        )
        if wants_a_share and spec["schedulerName"] == "default-scheduler":
            patch = [{"op": "replace", "path": "/spec/schedulerName", "value": SCHEDULER}]
            response |= {"patchType": "JSONPatch", "patch": _base64(json.dumps(patch).encode())}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": response}).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def other_schedulers_webhook(cluster: Cluster, name: str, folder: Path) -> Iterator[None]:
    """`name` is its configuration's, which decides whether it is called before Berth's or after."""
    pair, file = issue("localhost", datetime.now(UTC)), folder / "pair.pem"
    file.write_bytes(pair.certificate + pair.key)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(file)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = {"url": f"https://localhost:{server.server_port}/", "caBundle": _base64(pair.certificate)}
        cluster.create(_configuration(name, address))
        try:
            yield
        finally:
            cluster.delete("MutatingWebhookConfiguration", name)
            server.shutdown()


def _configuration(name: str, address: dict) -> dict:
    webhook = {
        "name": "share.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "timeoutSeconds": 30,
        "clientConfig": address,
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
        ],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [webhook],
    }


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
