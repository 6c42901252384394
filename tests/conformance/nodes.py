"""Random nodes, and what pods ask of nodes."""

from berth.model.nodes.node import HOSTNAME, ZONE
from berth.testing.builders import Manifest, node
from tests.conformance.dice import GPU, HUGE_PAGES, IMAGES, RACK, REGION, ZONES, Dice
from tests.support.parts import PREFERRED, REQUIRED, expression

_TAINT_KEYS = ("dedicated", "spot", "flaky")
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


def random_node(dice: Dice, name: str) -> Manifest:
    labels = (
        dice.maybe(0.88, {ZONE: dice.choice(ZONES)} | dice.maybe(0.8, {REGION: dice.pick("n", "n", "s")}))
        | dice.maybe(0.8, {RACK: dice.pick("r1", "r2", "r3", "r4", "")})
        | dice.maybe(0.1, {"failure-domain.beta.kubernetes.io/zone": dice.choice(ZONES)})
        | dice.maybe(0.7, {"disk": dice.pick("ssd", "hdd")})
        | dice.maybe(0.8, {"generation": dice.pick("1", "2", "3", "10", "007", "new")})
    )
    resources = (
        dice.maybe(0.5, {GPU: dice.pick(0, 1, 2, 4)})
        | dice.maybe(0.5, {HUGE_PAGES: dice.pick("64Mi", "256Mi")})
        | dice.maybe(0.85, {"ephemeral-storage": dice.pick("10Gi", "25G", "5e10")})
    )
    taints = [f"{key}={dice.pick('x', 'y', '')}:PreferNoSchedule" for key in _TAINT_KEYS if dice.chance(0.15)]
    if dice.chance(0.12):
        taints.append(f"{dice.choice(_TAINT_KEYS)}={dice.pick('x', 'y', '')}:{dice.choice(_EFFECTS[:2])}")
    images = {
        dice.pick(image, f"{image}:latest"): dice.pick(20, 300, 900, 2500) * 2**20 + dice.randrange(999)
        for image in IMAGES
        if dice.chance(0.4)
    }
    made = node(
        name,
        cpu=dice.pick(2, "2500m", 4, "3.92", 6, 8),
        memory=dice.pick("4Gi", "8G", "7901234Ki", "16Gi", "6e9"),
        pods=dice.pick(3, 6, 110, 110, 110),
        resources=resources,
        labels=labels,
        taints=taints,
        cordoned=dice.chance(0.07),
        images=images,
    )
    if dice.chance(0.03):
        del made["status"]["allocatable"][dice.pick("cpu", "memory", "pods")]
    if dice.chance(0.03):
        del made["metadata"]["labels"][HOSTNAME]
    return made


def tolerations(dice: Dice) -> list[Manifest]:
    def one() -> Manifest:
        effect = dice.maybe(0.5, {"effect": dice.choice(_EFFECTS)})
        if dice.chance(0.15):
            return {"operator": "Exists", **effect}
        key = dice.pick(*_TAINT_KEYS, "node.kubernetes.io/unschedulable")
        return {"key": key, **effect, **dice.pick({"operator": "Exists"}, {"value": dice.pick("x", "y", "")})}

    return [one() for _ in range(dice.randint(1, 3))]


def node_selector(dice: Dice) -> Manifest:
    return dice.pick({"disk": "ssd"}, {ZONE: dice.choice(ZONES)}, {"disk": "hdd", REGION: "n"}, {RACK: ""})


def node_affinity(dice: Dice, nodes: list[str]) -> Manifest:
    affinity = {}
    if dice.chance(0.2):
        affinity[REQUIRED] = {"nodeSelectorTerms": [_term(dice, nodes) for _ in range(dice.randint(1, 2))]}
    elif dice.chance(0.06):
        # As a DaemonSet's pod does. The message then gives the reasons of that one node.
        named = [_name(dice, nodes, "In") for _ in range(dice.pick(1, 1, 1, 1, 2))]
        affinity[REQUIRED] = {"nodeSelectorTerms": [{"matchFields": named}]}
    if dice.chance(0.3):
        affinity[PREFERRED] = [
            {"weight": dice.randint(1, 100), "preference": _term(dice, nodes)}
            for _ in range(dice.randint(1, 3))
        ]
    return affinity


def _term(dice: Dice, nodes: list[str]) -> Manifest:
    options = [
        expression(ZONE, dice.pick("In", "NotIn"), *dice.some(ZONES)),
        expression("disk", dice.pick("In", "NotIn"), dice.pick("ssd", "hdd")),
        expression(dice.pick(RACK, "disk"), dice.pick("Exists", "Exists", "DoesNotExist")),
        expression("generation", dice.pick("Gt", "Lt"), dice.pick("1", "2", "3", "7", "08")),
    ]
    fields = dice.maybe(0.15, {"matchFields": [_name(dice, nodes, dice.pick("In", "NotIn"))]})
    return dice.maybe(0.92, {"matchExpressions": dice.some(options)}) | fields


def _name(dice: Dice, nodes: list[str], operator: str) -> Manifest:
    return expression("metadata.name", operator, dice.pick(*nodes, "no-such-node"))
