"""Every permission that the operator uses. A test holds the shipped RBAC to this table."""

import asyncio
from typing import NamedTuple

import msgspec

from berth.kube.client import ApiError, Client
from berth.model.errors import BerthError
from berth.model.kinds import KINDS

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    """With its subresource, as RBAC spells it."""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}.{self.group}".rstrip(".")


_POLICIES = ("schedulingpolicies", "evictionpolicies")
RIGHTS = (
    *(
        Right(verb, kind.api_version.rpartition("/")[0], kind.plural)
        for kind in KINDS
        for verb in ("list", "watch")
    ),
    Right("get", "", "pods"),  # To learn what became of a Binding.
    Right("create", "", "pods/binding"),
    Right("patch", "", "pods/status"),
    Right("delete", "", "pods"),
    Right("patch", "", "persistentvolumes"),
    Right("patch", "", "persistentvolumeclaims"),
    Right("create", "", "pods/eviction"),
    *(Right(verb, "berth.dev", plural) for plural in _POLICIES for verb in ("list", "watch")),
    *(Right("patch", "berth.dev", f"{plural}/status") for plural in _POLICIES),
    Right("create", "events.k8s.io", "events"),
    Right("patch", "events.k8s.io", "events"),
)

SOMETIMES = (Right("get", "", "secrets"),)
"""In Berth's own namespace, and only for an extender with a client certificate. Not checked at start."""


class _Verdict(msgspec.Struct):
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Verdict


async def check_rights(client: Client) -> None:
    """Fails now, naming all that is missing, and not at the first pod that needs it."""
    missing = []
    for right, answer in zip(
        RIGHTS,
        await asyncio.gather(*(_is_allowed(client, right) for right in RIGHTS), return_exceptions=True),
        strict=True,
    ):
        if isinstance(answer, BaseException):
            raise answer
        if not answer:
            missing.append(str(right))
    if missing:
        raise BerthError(
            f"missing permission to {', '.join(missing)}; manifests/rbac.yaml grants what Berth needs"
        )


async def _is_allowed(client: Client, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    attributes = {"verb": right.verb, "group": right.group, "resource": resource, "subresource": subresource}
    body = {"spec": {"resourceAttributes": attributes}}
    server, source = client.credentials.server, client.credentials.source
    try:
        reply = await client.request("POST", _REVIEWS, body, seconds=5, attempts=3)
        return msgspec.json.decode(reply, type=_Review).status.allowed
    except ApiError as error:
        # Anyone who is signed in may ask about their own rights.
        if error.status in (401, 403):
            raise BerthError(f"{server} refused the credentials of {source}: {error.message}") from error
        raise
    except msgspec.DecodeError as error:
        raise BerthError(f"{server} does not answer like a Kubernetes API server") from error
