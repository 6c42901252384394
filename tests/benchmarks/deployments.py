"""Deployments as teams run them: two containers, probes, volumes, and one of five kinds of constraint."""

from collections.abc import Iterator

from berth.model.nodes.node import HOSTNAME, ZONE
from berth.testing.builders import Manifest
from tests.support import parts

COUNT = 500
NAMESPACES = [f"team-{number:02}" for number in range(20)]
PROXY = "registry.example.com/mesh/proxy:1.24.2"
_STARTED = "2025-01-01T00:00:00Z"


def name_of(number: int) -> str:
    return f"service-{number:03}"


def image_of(number: int) -> str:
    return f"registry.example.com/apps/{name_of(number)}:2.{number % 17}.0"


def namespace_of(number: int) -> str:
    return NAMESPACES[number % len(NAMESPACES)]


def groupings() -> Iterator[Manifest]:
    """What a scheduler reads of the Deployments: their namespaces, ReplicaSets and Services."""
    yield from (parts.manifest("Namespace", name) for name in NAMESPACES)
    yield from (parts.manifest("ServiceAccount", "default", namespace=name) for name in NAMESPACES)
    for number in range(COUNT):
        template = {"metadata": {"labels": _labels(number)}, "spec": _spec(number)}
        spec = {"selector": {"matchLabels": _selector(number)}, "template": template}
        yield parts.manifest("ReplicaSet", _set_name(number), namespace=namespace_of(number), spec=spec)
    for number in range(COUNT):
        spec = {"selector": _app(number), "clusterIP": "None", "ports": [{"port": 8080}]}
        yield parts.manifest("Service", name_of(number), namespace=namespace_of(number), spec=spec)


def replica(number: int, suffix: str) -> Manifest:
    made = parts.manifest(
        "Pod",
        f"{_set_name(number)}-{suffix}",
        _labels(number),
        {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
        namespace_of(number),
        spec=_spec(number),
    )
    made["metadata"]["generateName"] = f"{_set_name(number)}-"
    return parts.owned(made, _set_name(number))


def running_status(pod: Manifest, address: str, container_id: str) -> Manifest:
    """What a kubelet reports."""
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    containers = [
        {
            "name": container["name"],
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": _STARTED}},
            "image": container["image"],
            "imageID": f"{container['image'].partition(':')[0]}@sha256:{'5e' * 32}",
            "containerID": f"containerd://{container_id}",
            "resources": container["resources"],
            "allocatedResources": container["resources"]["requests"],
        }
        for container in pod["spec"]["containers"]
    ]
    return {
        "phase": "Running",
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": _STARTED} for kind in kinds],
        "hostIP": address,
        "podIP": address,
        "startTime": _STARTED,
        "containerStatuses": containers,
    }


def _app(number: int) -> dict[str, str]:
    return {"app": name_of(number)}


def _selector(number: int) -> dict[str, str]:
    return _app(number) | {"pod-template-hash": f"7c9{number:03}bd5f"}


def _set_name(number: int) -> str:
    return "-".join(_selector(number).values())


def _labels(number: int) -> dict[str, str]:
    return _selector(number) | {"team": namespace_of(number), "tier": ("web", "api", "worker")[number % 3]}


def _spec(number: int) -> Manifest:
    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    own_name = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    settings = {"LOG_LEVEL": "info", "PORT": "8080", "DATABASE": f"{name_of(number)}.db.example.com"}
    memory = f"{256 + number % 13 * 64}Mi"
    app = {
        "name": "app",
        "image": image_of(number),
        "env": [own_name, *({"name": name, "value": value} for name, value in settings.items())],
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {
            "requests": {"cpu": f"{100 + number % 11 * 50}m", "memory": memory},
            "limits": {"memory": memory},
        },
        "readinessProbe": probe,
        "livenessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "tmp", "mountPath": "/tmp"}],
    }
    return {
        "schedulerName": "berth",
        "containers": [app, parts.container("proxy", PROXY, cpu="50m", memory="64Mi")],
        "volumes": [
            {"name": "config", "configMap": {"name": name_of(number)}},
            {"name": "tmp", "emptyDir": {}},
        ],
        "securityContext": {"runAsNonRoot": True},
        **_constraints(number),
    }


def _constraints(number: int) -> Manifest:
    own, neighbour = _app(number), _app((number + len(NAMESPACES)) % COUNT)
    return [
        {},  # The default spread, from the ReplicaSet and the Service.
        parts.spread(own, ZONE),
        parts.apart(parts.term(own)),
        parts.preferring("podAntiAffinity", parts.term(own)) | {"nodeSelector": {"pool": "general"}},
        parts.preferring("podAffinity", parts.term(neighbour, ZONE))
        | parts.spread(own, HOSTNAME, whenUnsatisfiable="ScheduleAnyway"),
    ][number // len(NAMESPACES) % 5]
