"""Random storage, and the volumes through which pods use it."""

from itertools import count

from berth.model.nodes.node import HOSTNAME, ZONE
from berth.testing.builders import Manifest
from tests.conformance.dice import REGION, ZONES, Dice
from tests.support.parts import claim, expression, manifest, storage_class, volume

DRIVER, METERED, EBS = "csi.example.com", "metered.example.com", "ebs.csi.aws.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"


class Storage:
    def __init__(self, dice: Dice, nodes: list[str]) -> None:
        self._dice, self._nodes, self._serial = dice, nodes, count(1)
        self.objects: list[Manifest] = []
        self._shared: dict[str, list[str]] = {}
        """Claims that any pod of a namespace may mount."""
        self._exclusive: dict[str, bool] = {}
        """Whether each ReadWriteOncePod claim is still free."""
        self._classes()
        self._limits()
        for _ in range(10):
            self._offer(dice.pick("local", "local", "disk"))
        for namespace in ("red",) * 7 + ("green", "blue"):
            self._shared.setdefault(namespace, []).append(self._bound(self._name("shared"), namespace))

    def settled_volumes(self, namespace: str) -> list[Manifest]:
        """Volumes that need no binding."""
        dice = self._dice
        if dice.chance(0.3):
            return [self._disk()]
        return [mount(name) for name in dice.some(self._shared[namespace])]

    def take(self, entry: Manifest) -> bool:
        """Whether a resident may mount this. No kubelet lets two pods share a ReadWriteOncePod claim."""
        free = self._exclusive.get(entry["name"], True)
        if entry["name"] in self._exclusive:
            self._exclusive[entry["name"]] = False
        return free

    def waiting_volumes(self, namespace: str) -> list[Manifest]:
        """Claims that wait for their pod. None is shared: two bindings of one claim would race."""
        names = [self._name("waiting") for _ in range(self._dice.pick(1, 1, 2))]
        for name in names:
            self._waiting(name, namespace)
        return [mount(name) for name in names]

    def ephemeral_volume(self, pod: str, namespace: str, waits: bool) -> Manifest:
        dice, name = self._dice, f"{pod}-scratch"
        if dice.chance(0.93):
            (self._waiting if waits else self._bound)(name, namespace)
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod, "controller": True}
            self.objects[-1]["metadata"] |= dice.maybe(0.93, {"ownerReferences": [owner]})
            if not waits and dice.chance(0.3):
                self._shared[namespace].append(name)
        return {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim(name)["spec"]}}}

    def broken_volume(self, namespace: str) -> Manifest:
        dice, name = self._dice, self._name("broken")
        leaving = claim(name)
        leaving["metadata"] |= {"finalizers": ["example.com/hold"], "deletionTimestamp": "soon"}
        made = dice.pick(
            None,
            claim(name, storageClassName=dice.pick("immediate", "unknown", "")),
            claim(name, volumeName="gone"),
            claim(name, bound_to="gone"),
            claim(name, bound_to="gone") | {"status": {"phase": "Lost"}},
            leaving,
        )
        if made:
            self._add(made, namespace)
        return mount(name)

    def _classes(self) -> None:
        dice = self._dice
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": dice.some(ZONES)}]}]
        self.objects += [
            storage_class("disk", DRIVER),
            storage_class("zonal", DRIVER, allowedTopologies=zones),
            storage_class("metered", METERED, **dice.maybe(0.3, {"allowedTopologies": zones})),
            storage_class("local", "kubernetes.io/no-provisioner"),
            storage_class("immediate", DRIVER, "Immediate"),
            manifest("CSIDriver", METERED, spec={"storageCapacity": True}),
            manifest("CSIDriver", DRIVER, spec={"storageCapacity": False}),
        ]
        for zone in ZONES:
            fields = (
                dice.maybe(0.9, {"nodeTopology": dice.pick({}, *[{"matchLabels": {ZONE: zone}}] * 6)})
                | dice.maybe(0.9, {"capacity": dice.pick("2Gi", "5Gi", "100Gi")})
                | dice.maybe(0.3, {"maximumVolumeSize": dice.pick("1Gi", "4Gi")})
            )
            self._add(manifest("CSIStorageCapacity", zone, storageClassName="metered", **fields), "blue")

    def _limits(self) -> None:
        dice = self._dice
        for node in self._nodes:
            drivers = [
                {"name": name, "nodeID": node}
                | dice.maybe(0.8, {"allocatable": {"count": dice.randint(0, 3)}})
                for name in (DRIVER, METERED, EBS)
                if dice.chance(0.7)
            ]
            migrated = dice.maybe(0.5, {MIGRATED: "kubernetes.io/aws-ebs"})
            if dice.chance(0.8):
                self.objects.append(
                    manifest("CSINode", node, annotations=migrated, spec={"drivers": drivers})
                )

    def _bound(self, name: str, namespace: str) -> str:
        dice = self._dice
        zone = dice.pick(ZONE, ZONE, "failure-domain.beta.kubernetes.io/zone")
        labels = dice.maybe(0.3, {zone: "__".join(dice.some(ZONES))}) | dice.maybe(0.1, {REGION: "n"})
        made = volume(f"for-{name}", labels=labels, **dice.maybe(0.35, self._affinity()))
        del made["status"]
        if dice.chance(0.12):
            del made["spec"]["csi"]
            made["spec"]["awsElasticBlockStore"] = {"volumeID": f"vol-{next(self._serial)}"}
        elif dice.chance(0.4):
            source = {"persistentVolumeName": f"for-{name}"}
            spec = {"attacher": DRIVER, "nodeName": dice.choice(self._nodes), "source": source}
            self.objects.append(manifest("VolumeAttachment", name, spec=spec))
        self.objects.append(made)
        mode = dice.pick("ReadWriteOnce", "ReadWriteMany", "ReadWriteMany", "ReadWriteOncePod")
        if mode == "ReadWriteOncePod":
            self._exclusive[name] = True
        self._add(claim(name, bound_to=f"for-{name}", mode=mode), namespace)
        return name

    def _waiting(self, name: str, namespace: str) -> None:
        dice = self._dice
        kind = dice.pick("local", "local", "disk", "zonal", "metered", "metered")
        fields = dice.maybe(0.1, {"selector": {"matchLabels": {"speed": "fast"}}}) | self._oddity()
        selected = dice.maybe(0.08, {SELECTED_NODE: dice.choice(self._nodes)})
        if dice.chance(0.1):
            self._offer(kind, claimRef={"namespace": namespace, "name": name})
        size = dice.pick("1Gi", "2G", "3Gi", "5Gi")
        self._add(claim(name, size, annotations=selected, storageClassName=kind, **fields), namespace)

    def _offer(self, kind: str, **fields: object) -> None:
        dice, name = self._dice, self._name("offer")
        # Between volumes of one size, kube-scheduler picks at random.
        size = f"{dice.pick(1, 3, 5, 8) * 1024 + next(self._serial)}Mi"
        fields |= dice.maybe(0.85, self._affinity()) | self._oddity()
        made = volume(name, size, labels=dice.maybe(0.5, {"speed": "fast"}), storageClassName=kind, **fields)
        self.objects.append(made | dice.maybe(0.08, {"status": {"phase": "Released"}}))

    def _oddity(self) -> Manifest:
        odd = (
            {"volumeMode": "Block"},
            {"accessModes": ["ReadWriteMany"]},
            {"volumeAttributesClassName": "gold"},
        )
        return self._dice.maybe(0.12, self._dice.choice(odd))

    def _affinity(self) -> Manifest:
        dice = self._dice
        term = {
            "matchExpressions": [
                dice.pick(
                    expression(HOSTNAME, "In", *dice.some(self._nodes, 3)),
                    expression(ZONE, "In", *dice.some(ZONES)),
                )
            ]
        }
        if dice.chance(0.03):
            term = {"matchFields": [expression("metadata.name", "In", dice.choice(self._nodes))]}
        return {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}

    def _disk(self) -> Manifest:
        dice = self._dice
        name, mode = dice.pick("one", "one", "two"), {"readOnly": dice.chance(0.4)}
        source = dice.pick(
            {"gcePersistentDisk": {"pdName": name, **mode}},
            {"awsElasticBlockStore": {"volumeID": f"vol-{name}", **mode}},
            {
                "iscsi": {
                    "targetPortal": "127.0.0.1",
                    "iqn": f"iqn.2030-01.com.example:{name}",
                    "lun": 0,
                    **mode,
                }
            },
            {"rbd": {"monitors": dice.some(("m1", "m2", "m3")), "image": name, **mode}},
        )
        return {"name": "inline", **source}

    def _add(self, made: Manifest, namespace: str) -> None:
        made["metadata"]["namespace"] = namespace
        self.objects.append(made)

    def _name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._serial)}"


def mount(name: str) -> Manifest:
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}
