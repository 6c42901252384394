"""Policies in files, held to the same rules as in a cluster."""

import re
from collections.abc import Iterable
from typing import Any

from berth.engine.policies.policy import compile_policy
from berth.files.documents import Document, without_nulls
from berth.model import wire
from berth.model.errors import BerthError
from berth.model.policies.eviction import DrainRule, check_eviction_spec
from berth.model.policies.policy import API_VERSION, SCHEDULER_NAME, Choice, WirePolicy
from berth.model.policies.queue import checked_queue
from berth.model.policies.rebalance import checked_rule
from berth.model.values.checking import leniently, nearest, suggestion
from berth.model.workloads.groupings import NAME_LABEL
from berth.plugins.catalog import Catalog
from berth.whatif.world import AnyPolicy

KINDS = ("SchedulingPolicy", "EvictionPolicy", "Queue", "RebalancePolicy")
_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")


def is_policy(document: Document) -> bool:
    """Whether the document is a policy, or was clearly meant to be one, so that a typo is reported."""
    group = str(document.value.get("apiVersion")).partition("/")[0]
    return group == "berth.dev" or ("." not in group and nearest(document.kind, KINDS, 0.9) is not None)


def read_policies(documents: Iterable[Document], paths: list[str], catalog: Catalog) -> list[AnyPolicy]:
    policies = [read_policy(document, catalog) for document in documents if is_policy(document)]
    if not policies:
        raise BerthError(f"found no policy in {', '.join(paths)}")
    return policies


def labels_of_namespaces(documents: Iterable[Document]) -> dict[str, dict[str, str]]:
    """The labels of each Namespace, by name. A team's Queue often comes in one file with its Namespace."""
    found = {}
    for document in documents:
        if (document.value.get("apiVersion"), document.kind) == ("v1", "Namespace") and document.name:
            with document.blamed():
                metadata = leniently(without_nulls(document.value), wire.Object, "").metadata
            found[metadata.name] = {**(metadata.labels or {}), NAME_LABEL: metadata.name}
    return found


def read_policy(document: Document, catalog: Catalog) -> AnyPolicy:
    with document.blamed():
        return checked_policy(document, catalog)


def checked_policy(document: Document, catalog: Catalog) -> AnyPolicy:
    """The policy in a document, checked and ready for use. Errors name the field, but not the file."""
    written, name = _spec(document), document.name
    if document.kind == "SchedulingPolicy":
        return compile_policy(name, written, catalog)
    if document.kind == "Queue":
        return checked_queue(f"Queue/{name}", name, written)
    if document.kind == "RebalancePolicy":
        return checked_rule(f"RebalancePolicy/{name}", name, written)
    spec = check_eviction_spec(written)
    return DrainRule(f"EvictionPolicy/{name}", "", name, Choice.of(name, spec), spec)


def _spec(document: Document) -> dict[str, Any]:
    value = without_nulls(document.value)
    if document.kind not in KINDS:
        raise BerthError(f"kind: unknown kind {document.kind[:80]!r}{suggestion(document.kind, KINDS)}")
    if value.get("apiVersion") != API_VERSION:
        raise BerthError(f"apiVersion: must be {API_VERSION}")
    for key in value.keys() - _FIELDS:
        raise BerthError(f"unknown field {key[:80]!r}{suggestion(key, _FIELDS)}")
    policy = leniently(value, WirePolicy, "")
    if not document.name:
        raise BerthError("metadata.name: is missing")
    if len(document.name) > 253 or not re.fullmatch(SCHEDULER_NAME, document.name):
        raise BerthError("metadata.name: must be lower-case letters, digits, '-' and '.'")
    return policy.spec or {}
