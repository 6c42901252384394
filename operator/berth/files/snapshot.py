"""The snapshot format: one JSON or YAML object, with each kind's objects cut down to what scheduling reads.

{"apiVersion": "berth.dev/v1alpha1", "kind": "Snapshot", "version": 1, "taken": "<time>",
 "serverVersion": "1.34", "unread": ["<kind>", ...], "objects": {"<kind>": [...], ...}}

A kind that Berth reads in several API versions is "<kind>/<version>" in `objects`. A plugin's kind is
"<kind>.<group>", and is there even if it has no objects.
`serverVersion` may be left out. A snapshot that was made from kubectl's output also has
"absent": ["<kind>", ...], the kinds of which that output had no object.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from types import GenericAlias
from typing import Any

import msgspec

from berth.engine.disruption.exemptions import GROUP_SIZE
from berth.engine.stored_reasons import LAST_WAIT
from berth.model import wire
from berth.model.api.custom import WireCustom, is_custom
from berth.model.api.server import parse_version, spelled_version
from berth.model.devices import devices_wire
from berth.model.errors import BerthError
from berth.model.gangs.template_gangs import WireJob
from berth.model.nodes.load import WireSample
from berth.model.policies.eviction import NODE_PROTECTIONS, PROTECTIONS
from berth.model.policies.policy import API_VERSION, Rule, StoredPolicy, WirePolicy, parse_policy
from berth.model.record import annotations_of
from berth.model.values.checking import leniently
from berth.model.workloads.controllers import DESIRED_REPLICAS, WireReplicaSet, WireReplicationController
from berth.model.workloads.successor import SIZED_BY_VPA
from berth.plugins.custom.rules import RulePlugin, compile_rule
from berth.whatif.world import World

VERSION = 1
_ANNOTATIONS = (
    "berth.dev/",
    *PROTECTIONS,
    *NODE_PROTECTIONS,
    DESIRED_REPLICAS,
    GROUP_SIZE,
    SIZED_BY_VPA,
    "kubernetes.io/config.mirror",
    "pv.kubernetes.io/bind-completed",
    "resource.kubernetes.io/extended-resource-claim",
    "scheduling.k8s.io/group-name",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
)
_CONDITIONS = ("DisruptionTarget", "PodResizePending", "Ready")
_PROGRESS = ("waiting", "blocked", "unreplaced", "planned", "moved", "moves")
_URL = re.compile(r"(https?://)(?:[^/?#]*@)?([^/?#]*).*", re.DOTALL)


def snapshot_of(world: World, taken: str) -> dict[str, Any]:
    """A snapshot of the world, ready to be saved. This strips the world's own objects in place."""
    objects: dict[str, list[wire.Object]] = {}
    named = _annotations_of_rules(world)
    for kind, source in world.sources.items():
        if is_custom(source) and kind not in (*world.unread, *world.missing):
            objects[kind] = []
        for item in world.all(kind):
            key = f"{kind}/{source.version_of(item).version}" if source.versions[1:] else kind
            objects.setdefault(key, []).append(_stripped(item, named.get(kind, ())))
    header: dict[str, Any] = {
        "apiVersion": API_VERSION,
        "kind": "Snapshot",
        "version": VERSION,
        "taken": taken,
    }
    if world.version is not None:
        header["serverVersion"] = spelled_version(world.version)
    if world.absent:
        header["absent"] = world.absent
    return header | {"unread": world.unread, "objects": objects}


def read_snapshot(value: dict[str, Any], world: World) -> None:
    version = value.get("version")
    if version != VERSION or isinstance(version, bool):
        raise BerthError(f"version: this Berth reads snapshots of version {VERSION}, not {version!r:.20}")
    if (server := value.get("serverVersion")) is not None:
        try:
            world.version = parse_version(server)
        except BerthError as error:
            raise BerthError(f"serverVersion: {error}") from None
    with suppress(msgspec.ValidationError):
        world.taken = msgspec.convert(value.get("taken"), datetime).timestamp()
    world.unread += [
        kind for kind in leniently(value.get("unread", []), list[str], "unread") if kind in world.sources
    ]
    world.absent += leniently(value.get("absent", []), list[str], "absent")
    objects = leniently(value.get("objects", {}), dict[str, list[Any]], "objects")
    for kind, custom in world.sources.items():
        if is_custom(custom) and kind not in objects and not world.objects[kind]:
            world.missing[kind] = "the snapshot was taken without the plugin, or without their definition"
    for key, items in objects.items():
        kind, _, written = key.partition("/")
        versions = world.sources[kind].versions if kind in world.sources else ()
        # With no version, it is from before the kind had a second one.
        source = next((each for each in reversed(versions) if written in ("", each.version)), None)
        if source is None:
            world.note(f"the snapshot's objects of kind {key[:60]}, which this Berth does not know")
            continue
        shape: Any = GenericAlias(list, source.wire)
        for item in leniently(items, shape, f"objects.{key}"):
            world.add(kind, item)


def _annotations_of_rules(world: World) -> dict[str, set[str]]:
    """The annotation keys that rules name, for pods and for nodes.

    Other annotations may be secret, so a snapshot drops them even if a rule loops over them.
    """
    named: dict[str, set[str]] = {"Pod": set(), "Node": set()}
    for rule in _rules(world):
        for kind, reads in ("Pod", rule.of_pod), ("Node", rule.of_node):
            if (keys := reads.get("annotations", ())) is None:
                world.note(f"the annotations that {rule.title} reads without naming them")
            named[kind].update(keys or ())
    return named


def _rules(world: World) -> Iterator[RulePlugin]:
    for stored in map(parse_policy, world.all("SchedulingPolicy")):
        for spec in stored.spec, stored.last_good.spec if stored.last_good else {}:
            # A version that is not valid reads nothing.
            with suppress(BerthError):
                for index, rule in enumerate(leniently(spec.get("rules", []), list[Rule], "rules")):
                    yield compile_rule(stored.name, index, rule)


def _stripped(item: wire.Object, named: Collection[str] = ()) -> wire.Object:
    metadata = item.metadata
    metadata.resource_version = ""
    if isinstance(item, WireCustom):
        # There is no telling which of them a plugin reads.
        metadata.annotations = dict(annotations_of(metadata)) or None
        return item
    metadata.annotations = {
        k: v for k, v in (metadata.annotations or {}).items() if k.startswith(_ANNOTATIONS) or k in named
    } or None
    if isinstance(item, wire.Pod):
        item.status.conditions = tuple(_pod_conditions(item))
        for container in item.spec.init_containers + item.spec.containers:
            container.volume_mounts = tuple(m for m in container.volume_mounts if m.bind_mount_options)
        for volume in item.spec.volumes:
            if volume.ephemeral is not None:
                volume.ephemeral.volume_claim_template = None
    if isinstance(item, WireSample):
        item.metadata = wire.Metadata(metadata.name)
    if isinstance(item, WireJob):
        _stripped(item.spec.template)
    if isinstance(item, WireJob | WireReplicaSet | WireReplicationController):
        item.status.conditions = tuple(msgspec.structs.replace(c, message="") for c in item.status.conditions)
    # A driver's parameters may be secret, and have no say in where a pod goes.
    for config in _device_configs(item):
        config.opaque = None
    if isinstance(item, WirePolicy):
        # Whether it has a status at all says whether the operator has judged it.
        item.status = item.status and _policy_status(parse_policy(item))
        for spec in (item.spec, ((item.status or {}).get("lastGood") or {}).get("spec")):
            for extender in leniently((spec or {}).get("extenders") or [], list[Any], "spec.extenders"):
                if isinstance(extender, dict):
                    # It may hold a password or a token.
                    extender["urlPrefix"] = _URL.sub(r"\1\2", str(extender.get("urlPrefix")))
    return item


def _pod_conditions(pod: wire.Pod) -> Iterator[wire.Condition]:
    """Only those that say why the pod waits keep their message."""
    for condition in pod.status.conditions:
        if condition.type == "PodScheduled" or (condition.type == LAST_WAIT and not pod.spec.node_name):
            yield condition
        elif condition.type in _CONDITIONS:
            yield msgspec.structs.replace(condition, message="")


def _policy_status(stored: StoredPolicy) -> dict[str, Any]:
    """A condition's message may quote an extender's URL."""
    kept = {key: stored.status[key] for key in _PROGRESS if key in stored.status}
    if ready := {key: value for key, value in stored.ready.items() if key != "message"}:
        kept["conditions"] = [ready]
    return kept | {"lastGood": msgspec.to_builtins(stored.last_good)}


def _device_configs(item: wire.Object) -> tuple[devices_wire.Config, ...]:
    match item:
        case devices_wire.DeviceClass():
            return item.spec.config
        case devices_wire.ResourceClaimTemplate():
            return item.spec.spec.devices.config
        case devices_wire.ResourceClaim():
            given = item.status.allocation.devices if item.status.allocation else None
            return item.spec.devices.config + (given.config if given else ())
    return ()
