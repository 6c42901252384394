"""Every permission that the operator uses. A test holds the shipped RBAC to this table."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from berth.kube.connection.client import ApiError, Client
from berth.kube.election.lease import NAME
from berth.model.api.kind import Kind
from berth.model.api.kinds import KINDS
from berth.model.errors import BerthError
from berth.model.pods.placeholder import ACCOUNT
from berth.service.options import Options

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_AT_ONCE = 4
"""Each costs a TLS handshake. With little CPU, dozens of those together would all time out."""


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    """With its subresource, as RBAC spells it."""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}.{self.group}".rstrip(".")


def _reading(kind: Kind) -> list[Right]:
    return [
        Right(verb, kind.group, kind.plural) for verb in (("list",) if kind.polled else ("list", "watch"))
    ]


def _writing(kind: Kind) -> list[Right]:
    return [
        Right(verb, kind.group, "/".join((kind.plural, *part))) for verb, *part in map(str.split, kind.writes)
    ]


_POLICIES = ("schedulingpolicies", "evictionpolicies", "queues", "rebalancepolicies")
READING = (
    *(right for kind in KINDS for right in _reading(kind)),
    *(Right(verb, "berth.dev", plural) for plural in _POLICIES for verb in ("list", "watch")),
    Right("get", "", "pods"),  # To learn what became of a Binding, and for extenders.
)
WRITING = (
    Right("create", "", "pods/binding"),
    Right("patch", "", "pods/status"),
    *(right for kind in KINDS for right in _writing(kind)),
    *(Right("patch", "berth.dev", f"{plural}/status") for plural in _POLICIES),
    Right("create", "events.k8s.io", "events"),
    Right("patch", "events.k8s.io", "events"),
)
DELETING = Right("delete", "", "pods")
EVICTING = Right("create", "", "pods/eviction")
ELECTING = tuple(Right(verb, "coordination.k8s.io", "leases") for verb in ("get", "create", "update"))
SECRETS = Right("get", "", "secrets")
"""In Berth's own namespace, and only for an extender with a client certificate. Not checked at start."""
SCANNING = tuple(
    Right(verb, "apiextensions.k8s.io", "customresourcedefinitions") for verb in ("list", "watch")
)
"""For kopf to notice CRDs come and go. Not checked at start: without them, the periodic lists notice."""
POD_SAMPLES = Right("get", "metrics.k8s.io", "pods")
"""Only for the goal Relieve. Not checked at start."""
PLACEHOLDERS = (
    Right("create", "", "pods"),
    DELETING,
    Right("patch", "", "pods/status"),
    Right("get", "", "serviceaccounts"),
)
"""In Berth's own namespace, from `placeholders.yaml`. Without them, kube-scheduler cannot see kept room."""
RIGHTS = (*READING, *WRITING, DELETING, EVICTING, *ELECTING, SECRETS, *SCANNING, POD_SAMPLES)
_DISPENSABLE = {right for kind in KINDS if kind.optional for right in (*_reading(kind), *_writing(kind))}
"""A new image may run under an older role. Pods that need such a kind then wait, and policies are idle."""
_DISPENSABLE |= {right for right in RIGHTS if right.resource.partition("/")[0] in _POLICIES[2:]}
_ON_DEMAND = {right for kind in KINDS if kind.polled for right in _reading(kind)}
"""Not checked at start, since few clusters use them. The policy that needs one says if it is missing."""
_NAMES = {"leases": NAME, "serviceaccounts": ACCOUNT}
"""The one object of each kind that the shipped roles name."""
_NAMESPACED = {(kind.group, kind.plural) for kind in KINDS if kind.namespaced}


def needed(options: Options) -> Iterator[tuple[Right, str]]:
    """Each with its namespace, which is empty for the whole cluster."""
    engine = options.engine
    yield from ((right, "") for right in READING if right not in _ON_DEMAND)
    if options.dry_run:
        return
    removing = [*[DELETING] * (engine.preempts or engine.evicts), *[EVICTING] * engine.evicts]
    for right in (*WRITING, *removing):
        confined = (
            engine.namespaces if (right.group, right.resource.partition("/")[0]) in _NAMESPACED else None
        )
        yield from ((right, namespace) for namespace in sorted(confined or [""]))
    yield from ((right, options.system_namespace) for right in ELECTING if options.elects)


class _Verdict(msgspec.Struct):
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Verdict


async def check_rights(client: Client, options: Options) -> list[str]:
    """Fails now, naming all that is missing, and not at the first pod. Returns what Berth can do without."""
    rights, missing, fatal = list(needed(options)), [], False
    for (right, namespace), allowed in zip(rights, await _review(client, rights), strict=True):
        if not allowed:
            missing.append(f"{right} in {namespace}" if namespace else str(right))
            fatal = fatal or right not in _DISPENSABLE
    if fatal:
        granted = "reader.yaml has a role with" if options.dry_run else "rbac.yaml grants"
        raise BerthError(f"missing permission to {', '.join(missing)}; manifests/{granted} what Berth needs")
    return missing


async def missing_for_placeholders(client: Client, options: Options) -> list[str]:
    """Berth goes on without these, and still tries each placeholder, in case they are granted later."""
    namespace = options.engine.placeholder_namespace
    rights = [(right, namespace) for right in PLACEHOLDERS if namespace]
    verdicts = zip(rights, await _review(client, rights), strict=True)
    return [f"{right} in {namespace}" for (right, _), allowed in verdicts if not allowed]


async def _review(client: Client, rights: list[tuple[Right, str]]) -> list[bool]:
    verdicts = []
    for start in range(0, len(rights), _AT_ONCE):
        asking = (_is_allowed(client, *each) for each in rights[start : start + _AT_ONCE])
        for answer in await asyncio.gather(*asking, return_exceptions=True):
            if isinstance(answer, BaseException):
                raise answer
            verdicts.append(answer)
    return verdicts


async def _is_allowed(client: Client, right: Right, namespace: str) -> bool:
    resource, _, subresource = right.resource.partition("/")
    attributes = {"verb": right.verb, "group": right.group, "resource": resource, "subresource": subresource}
    attributes |= {
        "namespace": namespace,
        "name": _NAMES.get(resource, "") if right.verb != "create" else "",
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
