"""Every permission that the operator uses. A test holds the shipped RBAC to this table."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from berth.kube.client import ApiError, Client
from berth.kube.lease import NAME
from berth.model.errors import BerthError
from berth.model.kinds import KINDS
from berth.service.options import Options

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    """With its subresource, as RBAC spells it."""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}.{self.group}".rstrip(".")


_POLICIES = ("schedulingpolicies", "evictionpolicies")
READING = (
    *(
        Right(verb, kind.api_version.rpartition("/")[0], kind.plural)
        for kind in KINDS
        for verb in ("list", "watch")
    ),
    *(Right(verb, "berth.dev", plural) for plural in _POLICIES for verb in ("list", "watch")),
    Right("get", "", "pods"),  # To learn what became of a Binding, and for extenders.
)
WRITING = (
    Right("create", "", "pods/binding"),
    Right("patch", "", "pods/status"),
    Right("patch", "", "persistentvolumes"),
    Right("patch", "", "persistentvolumeclaims"),
    *(Right("patch", "berth.dev", f"{plural}/status") for plural in _POLICIES),
    Right("patch", "scheduling.x-k8s.io", "podgroups/status"),
    Right("create", "events.k8s.io", "events"),
    Right("patch", "events.k8s.io", "events"),
)
DELETING = Right("delete", "", "pods")
EVICTING = Right("create", "", "pods/eviction")
ELECTING = tuple(Right(verb, "coordination.k8s.io", "leases") for verb in ("get", "create", "update"))
SECRETS = Right("get", "", "secrets")
"""In Berth's own namespace, and only for an extender with a client certificate. Not checked at start."""
RIGHTS = (*READING, *WRITING, DELETING, EVICTING, *ELECTING, SECRETS)


def needed(options: Options) -> Iterator[tuple[Right, str]]:
    """Each with its namespace, which is empty for the whole cluster."""
    engine = options.engine
    yield from ((right, "") for right in READING)
    if options.dry_run:
        return
    removing = [*[DELETING] * (engine.preempts or engine.evicts), *[EVICTING] * engine.evicts]
    for right in (*WRITING, *removing):
        confined = engine.namespaces if right.resource.startswith(("pod", "persistentvolumeclaims")) else None
        yield from ((right, namespace) for namespace in sorted(confined or [""]))
    yield from ((right, options.system_namespace) for right in ELECTING if options.elects)


class _Verdict(msgspec.Struct):
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Verdict


async def check_rights(client: Client, options: Options) -> None:
    """Fails now, naming all that is missing, and not at the first pod that needs it."""
    rights, missing = list(needed(options)), []
    answers = await asyncio.gather(*(_is_allowed(client, *each) for each in rights), return_exceptions=True)
    for (right, namespace), answer in zip(rights, answers, strict=True):
        if isinstance(answer, BaseException):
            raise answer
        if not answer:
            missing.append(f"{right} in {namespace}" if namespace else str(right))
    if missing:
        granted = "reader.yaml has a role with" if options.dry_run else "rbac.yaml grants"
        raise BerthError(f"missing permission to {', '.join(missing)}; manifests/{granted} what Berth needs")


async def _is_allowed(client: Client, right: Right, namespace: str) -> bool:
    resource, _, subresource = right.resource.partition("/")
    attributes = {"verb": right.verb, "group": right.group, "resource": resource, "subresource": subresource}
    attributes |= {
        "namespace": namespace,
        "name": NAME if resource == "leases" and right.verb != "create" else "",
    }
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
