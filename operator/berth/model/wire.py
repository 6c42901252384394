"""Pods and nodes as the API server sends them, cut down to the fields that scheduling reads.

msgspec skips every other field without building it, which is most of the cost of taking in a pod.
"""

from datetime import datetime
from typing import Annotated, Any

import msgspec

from berth.model.values.quantity import Quantity

Quantities = dict[str, Quantity] | None


class Wire(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """The base of the types that are decoded from the API server's JSON, whose keys are in camel case."""


class OwnerReference(Wire):
    """One entry of an object's `ownerReferences`."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(Wire):
    """An object's `metadata`."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[OwnerReference, ...] = ()
    generate_name: str = ""
    deletion_grace_period_seconds: int | None = None


class Object(Wire):
    """The base of every Kubernetes object that has metadata."""

    metadata: Metadata = msgspec.field(default_factory=Metadata)


class Expression(Wire):
    """One condition of a label selector or a node selector term."""

    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None


class LabelSelector(Wire):
    """A label selector, with `matchLabels` and `matchExpressions`."""

    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Wire):
    """Conditions on a node's labels and fields, all of which must hold."""

    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Wire):
    """Node selector terms, any one of which must match."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class PreferredNodeTerm(Wire):
    """A node selector term that a pod prefers, with its weight."""

    weight: int = 0
    preference: NodeSelectorTerm = msgspec.field(default_factory=NodeSelectorTerm)


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Wire):
    """A pod's required and preferred node affinity."""

    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(default=(), name=_PREFERRED)


class PodAffinityTerm(Wire):
    """The pods that a pod wants or avoids, and the topology key that says what counts as near."""

    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedPodAffinityTerm(Wire):
    """A pod affinity term that is only preferred, with its weight."""

    weight: int = 0
    pod_affinity_term: PodAffinityTerm = msgspec.field(default_factory=PodAffinityTerm)


class PodAffinity(Wire):
    """The required and preferred terms of a `podAffinity` or a `podAntiAffinity`."""

    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[WeightedPodAffinityTerm, ...] = msgspec.field(default=(), name=_PREFERRED)


class Affinity(Wire):
    """A pod's `affinity`."""

    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Wire):
    """One entry of a pod's `topologySpreadConstraints`."""

    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Toleration(Wire):
    """One entry of the `tolerations` of a pod or of a device request."""

    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class Port(Wire):
    """One entry of a container's `ports`."""

    host_port: int = 0
    container_port: int = 0
    protocol: str = ""
    host_ip: str = msgspec.field(default="", name="hostIP")


class Requirements(Wire):
    """The requests and limits under a `resources` field."""

    requests: Quantities = None
    limits: Quantities = None


class RestartRule(Wire):
    """One entry of a container's `restartPolicyRules`."""

    action: str = ""


class Mount(Wire):
    """A volume mount. Its name is left out, since that can differ between the pods of one workload."""

    bind_mount_options: tuple[str, ...] = ()


class Container(Wire):
    """A container or an init container."""

    name: str = ""
    image: str = ""
    resources: Requirements | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()


class Named(Wire):
    """The base of a list entry that has a name."""

    name: str = ""


class Present(Wire):
    """A field whose presence matters and whose content does not."""


class EphemeralSource(Wire):
    """A volume's `ephemeral`: the template of a claim that is made for the pod."""

    volume_claim_template: dict[str, Any] | None = None


class ClaimSource(Wire):
    """A volume's `persistentVolumeClaim`."""

    claim_name: str = ""


class DiskSource(Wire):
    """The fields that identify a disk, over the in-tree volume types that can clash or are counted."""

    volume_id: str = msgspec.field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = msgspec.field(default="", name="diskURI")
    iqn: str = ""
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class ImageSource(Wire):
    """A volume's `image`."""

    reference: str = ""


class Volume(Wire):
    """One entry of a pod's `volumes`."""

    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: Present | None = None
    host_path: Present | None = None
    aws_elastic_block_store: DiskSource | None = None
    gce_persistent_disk: DiskSource | None = None
    iscsi: DiskSource | None = None
    rbd: DiskSource | None = None
    azure_disk: DiskSource | None = None
    cinder: DiskSource | None = None
    portworx_volume: DiskSource | None = None
    image: ImageSource | None = None


class PodClaim(Wire):
    """A pod's mention of a ResourceClaim, in its spec or in its status."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class SchedulingGroup(Wire):
    """A pod's `schedulingGroup`, which names its PodGroup."""

    pod_group_name: str = ""


class WorkloadRef(Wire):
    """A pod's `workloadRef`, which names its Workload and its group there."""

    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Wire):
    """The spec of a pod."""

    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] = 0
    preemption_policy: str = ""
    priority_class_name: str = ""
    runtime_class_name: str = ""
    host_network: bool = False
    active_deadline_seconds: int = 0
    termination_grace_period_seconds: int | None = None
    host_users: bool | None = None
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements | None = None
    overhead: Quantities = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    eviction_responders: tuple[Named, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None


class Condition(Wire):
    """One entry of an object's `status.conditions`."""

    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class ContainerStatus(Wire):
    """The resources that the kubelet reports for one container."""

    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities = None


class PodStatus(Wire):
    """The status of a pod."""

    phase: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    resources: Requirements | None = None
    allocated_resources: Quantities = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    extended_resource_claim_status: PodClaim | None = None


class Pod(Object):
    """A pod as the API server sends it."""

    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


class _TemplateMetadata(Wire):
    """The metadata of a pod template."""

    labels: dict[str, str] | None = None


class Template(Wire):
    """A controller's pod template."""

    metadata: _TemplateMetadata = msgspec.field(default_factory=_TemplateMetadata)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


class Taint(Wire):
    """A taint of a node or a device, with the time at which it was added."""

    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: datetime | None = None


class NodeSpec(Wire):
    """The spec of a node."""

    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Wire):
    """An image that a node has, with its names and its size."""

    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeStatus(Wire):
    """The status of a node."""

    allocatable: Quantities = None
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class Node(Object):
    """A node as the API server sends it."""

    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)
