"""Clusters of GPU nodes, and the work of teams whose names are single letters."""

from berth.engine.decisions import Preempt
from berth.engine.settings import Settings
from berth.model.gangs.gang import GANG_LABEL
from berth.testing import make_cluster, node, pod
from tests.support.parts import pod_group, started

GPU = "nvidia.com/gpu"


def hosts(count, gpus=4):
    return [node(f"n{i}", cpu=64, resources={GPU: gpus}) for i in range(count)]


def job(name, gpus=1, **fields):
    """Its namespace is the first letter of its name."""
    return pod(name, namespace=name[0], resources={GPU: gpus}, **fields)


def gang(name, size, gpus=4, on=(), **fields):
    group = pod_group(name, size)
    group["metadata"]["namespace"] = name[0]
    nodes = [*on] or [None] * size
    return group, *(
        job(f"{name}{i}", gpus, labels={GANG_LABEL: name}, on=each, **fields) for i, each in enumerate(nodes)
    )


def filling(prefix, nodes, gpus=4, **fields):
    """One-GPU pods, each younger than the one before."""
    return [job(f"{prefix}{i}", on=f"n{i // gpus}", status=started(i), **fields) for i in range(nodes * gpus)]


def victims(decisions):
    return sorted(victim.name for each in decisions if isinstance(each, Preempt) for victim in each.victims)


def starving(*objects, **fields):
    cluster = make_cluster(*objects, settings=Settings(seed=0, gang_wait=10), **fields)
    cluster.run()
    cluster.run(after=10)
    return cluster
