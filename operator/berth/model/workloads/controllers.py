"""Controllers as the API server sends them, and how each becomes a record."""

import msgspec
from msgspec import field

from berth.model import wire
from berth.model.record import owner_of
from berth.model.values.selector import Selector, parse_selector
from berth.model.workloads.groupings import ReplicaSet, ReplicationController, StatefulSet, WireBySelector

DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"


class _Replicated(wire.Wire):
    """The fields that the specs of all controllers with replicas have in common."""

    replicas: int = 1
    min_ready_seconds: int = 0
    template: wire.Template | None = None

    def __post_init__(self) -> None:
        # Most ReplicaSets are a Deployment's old revisions, which make no pods.
        if not self.replicas:
            self.template = None
        if self.template is None:
            return
        for volume in self.template.spec.volumes:
            if volume.ephemeral is not None:
                volume.ephemeral.volume_claim_template = None


class _Troubles(wire.Wire):
    """The status of a ReplicaSet or a ReplicationController, which says if its pods are refused."""

    conditions: tuple[wire.Condition, ...] = ()

    def refusal(self) -> str:
        failures = (
            each for each in self.conditions if (each.reason, each.status) == ("FailedCreate", "True")
        )
        return next((each.message or each.reason for each in failures), "")


class _ByLabels(_Replicated):
    """The spec of a ReplicationController, whose selector is a plain map of labels."""

    selector: dict[str, str] | None = None


class WireReplicationController(wire.Object):
    """A ReplicationController as the API server sends it."""

    spec: _ByLabels = field(default_factory=_ByLabels)
    status: _Troubles = field(default_factory=_Troubles)


class _BySelector(_Replicated):
    """The spec of a controller that has a label selector, such as a ReplicaSet."""

    selector: wire.LabelSelector | None = None


class WireReplicaSet(wire.Object):
    """A ReplicaSet as the API server sends it."""

    spec: _BySelector = field(default_factory=_BySelector)
    status: _Troubles = field(default_factory=_Troubles)


class _Rolling(wire.Wire):
    """A StatefulSet's `updateStrategy.rollingUpdate`."""

    partition: int = 0


class _Strategy(wire.Wire):
    """A StatefulSet's `updateStrategy`."""

    type: str = ""
    rolling_update: _Rolling | None = None


class _Ordinals(wire.Wire):
    """A StatefulSet's `ordinals`, which gives the number of its first pod."""

    start: int = 0


class _StatefulSpec(_BySelector):
    """The spec of a StatefulSet."""

    update_strategy: _Strategy | None = None
    pod_management_policy: str = ""
    ordinals: _Ordinals | None = None
    replicas: int = 0


class _Revisions(wire.Wire):
    """The status of a StatefulSet, which shows how far its rollout has come."""

    observed_generation: int = 0
    replicas: int = 0
    current_revision: str = ""
    update_revision: str = ""
    updated_replicas: int = 0
    ready_replicas: int = 0


class WireStatefulSet(wire.Object):
    """A StatefulSet as the API server sends it."""

    spec: _StatefulSpec = field(default_factory=_StatefulSpec)
    status: _Revisions = field(default_factory=_Revisions)


def parse_replication_controller(source: WireReplicationController) -> ReplicationController:
    spec, refusal = source.spec, source.status.refusal()
    return ReplicationController(
        *_identity(source),
        Selector.of(spec.selector),
        _packed(spec),
        spec.replicas,
        refusal,
        spec.min_ready_seconds,
    )


def parse_replica_set(source: WireReplicaSet | WireBySelector) -> ReplicaSet:
    selector = parse_selector(source.spec.selector)
    if not isinstance(source, WireReplicaSet):
        return ReplicaSet(*_identity(source), selector)
    owner, desired = owner_of(source.metadata), (source.metadata.annotations or {}).get(DESIRED_REPLICAS, "")
    return ReplicaSet(
        *_identity(source),
        selector,
        _packed(source.spec),
        replicas=source.spec.replicas,
        refusal=source.status.refusal(),
        min_ready_seconds=source.spec.min_ready_seconds,
        deployment=owner.uid if owner else "",
        deployment_replicas=int(desired) if owner and desired.isdecimal() and len(desired) < 10 else 0,
    )


def parse_stateful_set(source: WireStatefulSet | WireBySelector) -> StatefulSet:
    selector = parse_selector(source.spec.selector)
    if not isinstance(source, WireStatefulSet):
        return StatefulSet(*_identity(source), selector)
    spec = source.spec
    status, strategy = source.status, spec.update_strategy or _Strategy()
    partition = strategy.rolling_update.partition if strategy.rolling_update else 0
    has_two_revisions = status.current_revision not in ("", status.update_revision)
    # Under `OnDelete`, the revisions go on differing after the last pod has been replaced.
    outdated = spec.replicas - status.updated_replicas if has_two_revisions else 0
    # Its controller may be acting on an edit that the status does not show yet.
    is_unanswered = 0 < status.observed_generation < source.metadata.generation
    surplus = max(0, status.replicas - spec.replicas)
    to_replace = 0 if strategy.type == "OnDelete" else max(0, outdated - partition)
    return StatefulSet(
        *_identity(source),
        selector,
        _packed(spec),
        replicas=spec.replicas,
        min_ready_seconds=spec.min_ready_seconds,
        is_ordered=spec.pod_management_policy != "Parallel",
        revision=status.update_revision,
        first_updated=(spec.ordinals.start if spec.ordinals else 0) + partition,
        is_whole=status.ready_replicas >= spec.replicas,
        is_rolling=outdated > 0 or surplus > 0 or is_unanswered,
        left_to_roll=to_replace + surplus + is_unanswered,
        surplus=surplus,
    )


def _identity(source: wire.Object) -> tuple[str, str, str]:
    return source.metadata.uid, source.metadata.namespace, source.metadata.name


def _packed(spec: wire.Wire) -> bytes:
    template = spec.template if isinstance(spec, _Replicated) else None
    return msgspec.msgpack.encode(template) if template and template.spec.containers else b""
