"""Tells from outside whether a Berth leads."""

import asyncio
from datetime import datetime

from msgspec import field

from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError
from berth.kube.election.lease import LEADER, NAME
from berth.kube.reads.listing import decode
from berth.kube.reads.reading import path_of
from berth.model import wire
from berth.whatif.attendance import Leadership

_LONGEST_WAIT = 5.0


class _Spec(wire.Wire):
    """The spec of a Lease: who holds it, for how long, and when it was renewed."""

    holder_identity: str = ""
    lease_duration_seconds: int = 0
    renew_time: datetime | None = None


class _Lease(wire.Object):
    """A Lease as the API server sends it."""

    spec: _Spec = field(default_factory=_Spec)


async def read_leadership(client: Client, namespace: str, now: float) -> Leadership:
    async def read() -> _Lease:
        path = path_of("coordination.k8s.io/v1", "leases", namespace, NAME)
        return decode(await client.request("GET", path), _Lease)

    lease = f"{namespace}/{NAME}"
    try:
        spec = (first := await read()).spec
        if not spec.holder_identity or spec.renew_time is None:
            return Leadership(lease)
        age = now - spec.renew_time.timestamp()
        if abs(age) <= spec.lease_duration_seconds:
            return _held(lease, first)
        # This machine's clock may be wrong, so look for the next renewal.
        await asyncio.sleep(min(spec.lease_duration_seconds / 3, _LONGEST_WAIT))
        if (second := await read()).spec != spec:
            return _held(lease, second)
        return Leadership(lease, silent_for=age if age > 0 else None)
    except ApiError as error:
        return Leadership(lease, exists=False) if error.status == 404 else Leadership(lease, readable=False)


def _held(name: str, lease: _Lease) -> Leadership:
    # An older Berth takes the Lease over without touching the annotation.
    holder, _, version = (lease.metadata.annotations or {}).get(LEADER, "").partition(" ")
    identity = lease.spec.holder_identity
    return Leadership(name, bool(identity), holder=identity, version=version if holder == identity else None)
