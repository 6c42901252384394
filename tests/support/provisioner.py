"""A small dynamic provisioner: it makes a local volume on the node that the scheduler selected."""

from berth.model.storage.storage import SELECTED_NODE
from tests.support import parts


def provision(cluster):
    """Serves every claim that waits now, and returns how many volumes there are."""
    volumes = {volume["metadata"]["name"] for volume in cluster.list("PersistentVolume")}
    for claim in cluster.list("PersistentVolumeClaim"):
        metadata = claim["metadata"]
        name, node = f"pvc-{metadata['uid']}", metadata.get("annotations", {}).get(SELECTED_NODE)
        if node and name not in volumes:
            reference = {key: metadata[key] for key in ("namespace", "name", "uid")}
            cluster.create(parts.volume(name, on=node, claimRef=reference) | {"status": None})
            volumes.add(name)
    return len(volumes)
