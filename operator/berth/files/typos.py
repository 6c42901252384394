"""Typos in a manifest that would silently change where its pods can go."""

from collections.abc import Iterable
from typing import Any

from berth.model import wire
from berth.model.errors import BerthError
from berth.model.values.checking import nearest, strictly

_STRICT: dict[str, Any] = {
    "affinity": wire.Affinity,
    "tolerations": list[wire.Toleration],
    "topologySpreadConstraints": list[wire.SpreadConstraint],
}
_OF_A_POD = (*_STRICT, "nodeSelector", "priorityClassName", "runtimeClassName", "initContainers", "resources")
_OF_A_CONTAINER = ("resources", "ports")
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_LONGEST_NAME = 253


def check_pod_spec(manifest: dict[str, Any], place: tuple[str, ...]) -> None:
    """Raises `BerthError` for a scheduling field that is misplaced or misspelt.

    Berth knows only the fields that it reads, so it lets other unknown fields pass.
    """
    # Each replica gets a name made from these.
    for key in ("name", "generateName", "namespace"):
        if len(manifest.get("metadata", {}).get(key, "")) > _LONGEST_NAME:
            raise BerthError(f"metadata.{key}: is longer than the limit of {_LONGEST_NAME} characters")
    spec = manifest
    for depth, key in enumerate(place):
        for stray in spec.keys() & _OF_A_POD:
            raise BerthError(f"{'.'.join((*place[:depth], stray))}: belongs in {'.'.join(place)}")
        spec = spec.get(key, {})
    path = ".".join(place)
    _refuse_near_misses(spec, _OF_A_POD, path)
    _check_resources(spec, path)
    for key in _STRICT.keys() & spec.keys():
        strictly(spec[key], _STRICT[key], f"{path}.{key}")
    for key, affinity in spec.get("affinity", {}).items():
        for index, preference in enumerate(affinity.get(_PREFERRED, ())):
            if not 1 <= preference.get("weight", 0) <= 100:
                raise BerthError(f"{path}.affinity.{key}.{_PREFERRED}[{index}].weight: must be from 1 to 100")
    for key in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(key, ())):
            _refuse_near_misses(container, _OF_A_CONTAINER, f"{path}.{key}[{index}]")
            _check_resources(container, f"{path}.{key}[{index}]")
            for stray in container.keys() & {"requests", "limits"}:
                raise BerthError(f"{path}.{key}[{index}].{stray}: belongs in resources")


def _refuse_near_misses(value: dict[str, Any], names: Iterable[str], path: str) -> None:
    for key in value:
        if (meant := nearest(key, names, cutoff=0.85)) not in (None, key):
            raise BerthError(f"{path}: unknown field {key[:80]!r}; the nearest valid name is {meant!r}")


def _check_resources(owner: dict[str, Any], path: str) -> None:
    resources = {name: value for name, value in owner.get("resources", {}).items() if name != "claims"}
    strictly(resources, wire.Requirements, f"{path}.resources")
