"""Puts objects that a release stored into a new control plane."""

from tests.support.harness import Cluster

_SET_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation")


def restore(cluster: Cluster, old: dict) -> dict:
    """Returns the object as it is stored now, having checked that its spec and status lost nothing."""
    name = old["metadata"]["name"]
    metadata = {key: value for key, value in old["metadata"].items() if key not in _SET_BY_THE_SERVER}
    # Only an edit raises the generation, to which a policy's status refers.
    edits = [{"priority": -number} for number in range(1, old["metadata"].get("generation", 1))]
    [first, *later] = [old["spec"] | edit for edit in (*edits, {})]
    cluster.create(old | {"metadata": metadata, "spec": first})
    for spec in later:
        cluster.patch(old["kind"], name, {"spec": spec})
    new = cluster.get(old["kind"], name)
    lost = missing({key: old[key] for key in ("spec", "status")}, new)
    assert not lost, f"{old['kind']} {name} lost {lost}"
    return new


def missing(old: object, new: object, path: str = "") -> list[str]:
    """The paths of what `old` has and `new` has not."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in missing(old[key], new.get(key), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list):
        return [f"{path}[{i}]" for i, item in enumerate(old) if all(missing(item, other) for other in new)]
    return [] if old == new else [path]
