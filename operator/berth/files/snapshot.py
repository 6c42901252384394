"""The snapshot format: one JSON or YAML object, with each kind's objects cut down to what scheduling reads.

{"apiVersion": "berth.dev/v1alpha1", "kind": "Snapshot", "version": 1, "taken": "<time>",
 "unread": ["<kind>", ...], "objects": {"<kind>": [...], ...}}
"""

import re
from types import GenericAlias
from typing import Any

import msgspec

from berth.model import wire
from berth.model.checking import leniently
from berth.model.errors import BerthError
from berth.model.policy import API_VERSION, WirePolicy, parse_policy
from berth.whatif.world import SOURCES, World

VERSION = 1
_ANNOTATIONS = (
    "berth.dev/",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "karpenter.sh/do-not-disrupt",
    "kubernetes.io/config.mirror",
    "pv.kubernetes.io/bind-completed",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
)
_CONDITIONS = ("PodScheduled", "DisruptionTarget", "PodResizePending", "Ready")
_URL = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#]*).*", re.DOTALL)


def snapshot_of(world: World, taken: str) -> dict[str, Any]:
    """Strips the world's objects in place."""
    objects = {kind: [_stripped(item) for item in world.all(kind)] for kind in SOURCES if world.objects[kind]}
    header = {"apiVersion": API_VERSION, "kind": "Snapshot", "version": VERSION, "taken": taken}
    return header | {"unread": world.unread, "objects": objects}


def read_snapshot(value: dict[str, Any], world: World) -> None:
    version = value.get("version")
    if version != VERSION or isinstance(version, bool):
        raise BerthError(f"version: this Berth reads snapshots of version {VERSION}, not {version!r:.20}")
    world.unread += [
        kind for kind in leniently(value.get("unread", []), list[str], "unread") if kind in SOURCES
    ]
    for kind, items in leniently(value.get("objects", {}), dict[str, list[Any]], "objects").items():
        if kind not in SOURCES:
            world.note(f"the snapshot's objects of kind {kind[:60]}, which this Berth does not know")
            continue
        shape: Any = GenericAlias(list, SOURCES[kind].wire)
        for item in leniently(items, shape, f"objects.{kind}"):
            world.add(kind, item)


def _stripped(item: wire.Object) -> wire.Object:
    metadata = item.metadata
    metadata.resource_version = ""
    metadata.annotations = {
        k: v for k, v in (metadata.annotations or {}).items() if k.startswith(_ANNOTATIONS)
    } or None
    if isinstance(item, wire.Pod):
        item.status.conditions = tuple(
            condition if condition.type == "PodScheduled" else msgspec.structs.replace(condition, message="")
            for condition in item.status.conditions
            if condition.type in _CONDITIONS
        )
        for volume in item.spec.volumes:
            if volume.ephemeral is not None:
                volume.ephemeral.volume_claim_template = None
    if isinstance(item, WirePolicy):
        last_good = parse_policy(item).last_good
        # Whether it has a status at all says whether the operator has judged it.
        item.status = item.status and {"lastGood": msgspec.to_builtins(last_good)}
        for spec in (item.spec, ((item.status or {}).get("lastGood") or {}).get("spec")):
            for extender in leniently((spec or {}).get("extenders") or [], list[Any], "spec.extenders"):
                if isinstance(extender, dict):
                    # It may hold a password or a token.
                    extender["urlPrefix"] = _URL.sub(r"\1\2", str(extender.get("urlPrefix")))
    return item
