"""Shares the webhook's certificate through a Secret, renews it, and has the API server trust it.

Any replica may do this, since the one that leads may be of a release or a configuration with no webhook.
Each write names the version that it read, so of two replicas that race, one wins and the other reads again.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
import structlog

from berth.kube.connection.client import ApiError, Client
from berth.kube.reads.listing import Metadata, decode
from berth.kube.webhook.certificates import LIFETIME, KeyPair, issue, time_left

NAME = "berth-webhook"
"""Of the Service and the Secret."""
_CONFIGURATIONS = [
    f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/berth"
    for kind in ("mutating", "validating")
]

log = structlog.get_logger(__name__)


class _Secret(msgspec.Struct):
    """The Secret that holds the webhook's certificate."""

    metadata: Metadata
    data: dict[str, bytes] = {}


class _ClientConfig(msgspec.Struct, rename="camel"):
    """A webhook's `clientConfig`, with the certificates that the API server trusts."""

    ca_bundle: bytes = b""


class _Webhook(msgspec.Struct, rename="camel"):
    """One webhook of a webhook configuration."""

    name: str
    client_config: _ClientConfig


class _Configuration(msgspec.Struct):
    """A mutating or a validating webhook configuration."""

    metadata: Metadata
    webhooks: list[_Webhook] = []


class Shared(NamedTuple):
    """The key pair that all replicas serve, and the certificate that it replaced."""

    pair: KeyPair
    previous: bytes
    """The certificate before it, which is still trusted, since a replica may still serve it."""


async def share_certificate(client: Client, namespace: str) -> Shared:
    """Returns the shared certificate, once every webhook configuration that exists trusts it.

    If another replica wins a race to write, this raises an `ApiError` of 409.
    """
    # These first: with an older Secret in hand, a replica could take back trust that another just gave.
    configurations = {}
    for path in _CONFIGURATIONS:
        try:
            configurations[path] = decode(await client.request("GET", path), _Configuration)
        except ApiError as error:
            # Deleting one is how to turn that half off.
            if error.status != 404:
                raise
    shared = await _renewed(client, namespace)
    trusted = _ClientConfig(shared.pair.certificate + shared.previous)
    for path, found in configurations.items():
        if stale := [
            _Webhook(each.name, trusted) for each in found.webhooks if each.client_config != trusted
        ]:
            await _patch(client, path, found.metadata, webhooks=stale)
    return shared


async def _renewed(client: Client, namespace: str) -> Shared:
    path, host = f"/api/v1/namespaces/{namespace}/secrets/{NAME}", f"{NAME}.{namespace}.svc"
    secret, now = decode(await client.request("GET", path), _Secret), datetime.now(UTC)
    pair = KeyPair(secret.data.get("tls.crt", b""), secret.data.get("tls.key", b""))
    left = time_left(pair, host, now)
    if left > LIFETIME / 3:
        return Shared(pair, secret.data.get("previous.crt", b""))
    new = Shared(issue(host, now), pair.certificate if left else b"")
    data = {"tls.crt": new.pair.certificate, "tls.key": new.pair.key, "previous.crt": new.previous or None}
    await _patch(client, path, secret.metadata, data=data)
    log.info("Made a certificate for the webhook", host=host, days=LIFETIME.days)
    return new


async def _patch(client: Client, path: str, read: Metadata, **fields: Any) -> None:
    await client.request("PATCH", path, {"metadata": {"resourceVersion": read.resource_version}, **fields})
