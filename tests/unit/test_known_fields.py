"""Each field of the objects that scheduling reads is read, or is listed in `unread_fields.yaml` with why not.

A newer `kubernetes` client with a new field fails this. Read the field, refuse it, or list it.
"""

import re
from collections import defaultdict
from pathlib import Path

import msgspec
import yaml
from kubernetes.client import models

from berth.model import wire
from berth.model.gangs import upstream_gangs
from berth.model.storage import storage_wire

ROOTS = {
    "V1Pod": wire.Pod,
    "V1Node": wire.Node,
    "V1PersistentVolumeClaim": storage_wire.Claim,
    "V1PersistentVolume": storage_wire.PersistentVolume,
    "V1StorageClass": storage_wire.StorageClass,
    "V1CSINode": storage_wire.CSINode,
    "V1CSIDriver": storage_wire.CSIDriver,
    "V1CSIStorageCapacity": storage_wire.StorageCapacity,
    "V1VolumeAttachment": storage_wire.VolumeAttachment,
    "V1beta1PodGroup": upstream_gangs.Beta1,
    "V1alpha3PodGroup": upstream_gangs.Alpha3,
}
LISTED = yaml.safe_load(Path(__file__).with_name("unread_fields.yaml").read_text())


def structs_in(shape):
    if isinstance(shape, msgspec.inspect.StructType):
        return [shape]
    inner = [*getattr(shape, "types", ()), *filter(None, [getattr(shape, "item_type", None)])]
    return [struct for each in inner for struct in structs_in(each)]


def unread():
    """By the client's model. One that Berth reads in several places has what any of them reads."""
    read = defaultdict(set)

    def visit(name, shape):
        model, own = getattr(models, name), {field.encode_name: field.type for field in shape.fields}
        read[name] |= own.keys() | {"apiVersion", "kind"}
        for attribute, field in model.attribute_map.items():
            if field in own and (inner := re.search(r"V1\w+", model.openapi_types[attribute])):
                for struct in structs_in(own[field]):
                    visit(inner[0], struct)

    for name, root in ROOTS.items():
        visit(name, msgspec.inspect.type_info(root))
    return {
        f"{name}.{field}"
        for name, known in read.items()
        for field in getattr(models, name).attribute_map.values()
        if field not in known
    }


def listed():
    return {
        f"{name}.{field}"
        for by_model in LISTED.values()
        for name, fields in by_model.items()
        for field in fields.split()
    }


def test_each_field_is_either_read_or_listed():
    assert unread() == listed()


def test_a_new_field_deep_in_a_pod_is_noticed(monkeypatch):
    monkeypatch.setitem(models.V1PodAffinityTerm.attribute_map, "max_distance", "maxDistance")
    assert unread() - listed() == {"V1PodAffinityTerm.maxDistance"}
