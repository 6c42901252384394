"""Small clusters, in each of which kube-scheduler shows one of its quirks, for the pod named `quirk`.

A pod named `plain` resembles it, but is decided alike by both schedulers.
"""

from dataclasses import dataclass

from berth.model.nodes.node import HOSTNAME, ZONE
from berth.testing import node
from berth.testing import pod as plain_pod
from berth.testing.builders import Manifest
from tests.conformance.dice import Dice
from tests.conformance.scenario import Arrival
from tests.conformance.storage import DRIVER, MIGRATED, mount
from tests.support import parts
from tests.support.parts import claim, expression, manifest, term, volume

_WEB = {"app": "web"}
_PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


class _Steady(Dice):
    """Only what is likely happens: victims go, nominees stay, and no pod ends or is resized."""

    def chance(self, probability: float) -> bool:
        return probability > 0.5


@dataclass
class Scene:
    """What `Drive` needs of a scenario."""

    objects: list[Manifest]
    residents: list[Manifest]
    pods: list[Manifest]
    population = 100

    def __post_init__(self) -> None:
        self.dice = _Steady(0)
        self.arrivals = [Arrival(each, early=True) for each in self.pods]


def nominee_that_repels() -> Scene:
    apart = parts.apart(term(_WEB, ZONE))
    return _with_nominee(_pod("nominee", spec=apart), _pod("plain"), _pod("quirk", labels=_WEB))


def nominee_with_a_claim() -> Scene:
    scene = _with_nominee(
        _pod("nominee", spec=parts.mounting("shared", "exclusive")),
        _pod("plain", spec=parts.mounting("shared")),
        _pod("quirk", spec=parts.mounting("exclusive")),
    )
    scene.objects += [*_bound("shared", "ReadWriteMany"), *_bound("exclusive", "ReadWriteOncePod")]
    return scene


def nominee_in_a_spread() -> Scene:
    plain = _pod("plain", labels=_WEB, spec=parts.spread(_WEB))
    return _with_nominee(_pod("nominee", labels=_WEB), _pod("quirk", spec=parts.spread({})), plain)


def attached_volume() -> Scene:
    def attached(name: str, to: str) -> Manifest:
        spec = {"attacher": DRIVER, "nodeName": to, "source": {"persistentVolumeName": name}}
        return manifest("VolumeAttachment", f"{name}-{to}", spec=spec)

    # The volume fits the limit of a, and not that of b.
    limits = [parts.attach_limit("a", 1), parts.attach_limit("b", 1)]
    attachments = [attached("data", "a"), attached("data", "b"), attached("other", "b")]
    objects = [*_nodes(), *_bound("data"), *_bound("other"), *limits, *attachments]
    return Scene(objects, [], [_pod("quirk", spec=parts.mounting("data"))])


def ephemeral_volume() -> Scene:
    data, own = _bound("quirk-scratch", labels={ZONE: "x"})
    own["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Pod", "name": "quirk", "controller": True}
    ]
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}
    return Scene([*_nodes(), data, own], [], [_pod("quirk", spec={"volumes": [scratch]})])


def volume_with_fields() -> Scene:
    affinity = {"required": {"nodeSelectorTerms": [_naming("a")]}}
    objects = [*_nodes(), *_bound("data", nodeAffinity=affinity)]
    return Scene(objects, [], [_pod("quirk", spec=parts.mounting("data"))])


def in_tree_volume() -> Scene:
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", "x")]}]}}
    data = _bound("data", nodeAffinity=affinity, csi=None, awsElasticBlockStore={"volumeID": "vol-1"})
    migrated = {MIGRATED: "kubernetes.io/aws-ebs"}
    drivers = [manifest("CSINode", name, annotations=migrated, spec={"drivers": []}) for name in "ac"]
    return Scene([*_nodes(), *data, *drivers], [], [_pod("quirk", spec={"volumes": [mount("data")]})])


def nominee_that_may_not_preempt() -> Scene:
    never = _pod("quirk", cpu=4, nominated="a", spec={"preemptionPolicy": "Never"})
    return Scene([node("a")], [_pod("low", cpu=4, on="a", priority=0)], [never])


def nominee_that_waits_in_vain() -> Scene:
    """Node a lacks the label that the pod spreads over, but its first objection is the lack of room."""
    vain = _pod("quirk", cpu=3, nominated="a", spec=parts.spread(_WEB, ZONE))
    return Scene([node("a"), node("b", labels={ZONE: "x"})], _victims(), [vain])


def nominee_that_rightly_waits() -> Scene:
    """It needs the room of the victim on a, and the company of a pod that stays there."""
    company = [_pod(f"web-{name}", on=name, labels=_WEB) for name in "ab"]
    waiting = _pod("plain", cpu=3, nominated="a", spec=parts.near(term(_WEB)))
    return Scene([node("a"), node("b")], [*_victims(), *company], [waiting])


def preemptor_beside_a_leaving_pod() -> Scene:
    """Node a will have room without any victim."""
    return Scene([node("a"), node("b")], _victims(), [_pod("quirk", cpu=3)])


def nominee_that_names_its_node() -> Scene:
    nodes = [node("a", taints=["x:NoSchedule"]), node("b", cordoned=True), node("c")]
    return Scene(nodes, [], [_pod("quirk", nominated="a", spec=parts.node_affinity(_naming("b")))])


def _pod(name: str, priority: int = 10, nominated: str = "", **fields) -> Manifest:
    status = {"status": {"nominatedNodeName": nominated}} if nominated else {}
    made = plain_pod(name, namespace="red", priority=priority, **status | fields)
    made["spec"].setdefault("initContainers", [])
    return made


def _nodes() -> list[Manifest]:
    return [node(name, labels={ZONE: zone}) for name, zone in zip("abc", "xxy", strict=True)]


def _naming(name: str) -> Manifest:
    return {"matchFields": [expression("metadata.name", "In", name)]}


def _bound(name: str, mode: str = "ReadWriteOnce", **fields) -> list[Manifest]:
    made = claim(name, bound_to=name, mode=mode)
    made["metadata"]["namespace"] = "red"
    return [volume(name, **fields), made]


def _with_nominee(nominee: Manifest, *later: Manifest) -> Scene:
    """The first pod preempts on node a, and is still its nominee when the others come."""
    nominee["spec"]["nodeSelector"] = {HOSTNAME: "a"}
    nominee["spec"]["containers"] = [parts.container(cpu="1")]
    return Scene(_nodes(), [_pod("victim", cpu=4, on="a", priority=0)], [nominee, *later])


def _victims() -> list[Manifest]:
    """One that is on its way from node a, and less important pods on b, of which one would have to go."""
    going = parts.terminating(_pod("going", cpu=4, on="a", priority=5, status={"conditions": [_PREEMPTED]}))
    return [going, _pod("large", cpu=3, on="b", priority=0), _pod("small", cpu=1, on="b", priority=1)]
