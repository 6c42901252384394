"""Reads one pod's load from `metrics.k8s.io`."""

from collections import Counter

import msgspec

from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.reads.listing import decode
from berth.kube.reads.reading import path_of
from berth.model.errors import BerthError
from berth.model.nodes.load import NODE_SAMPLES, WireUsage
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import PodSample, pod_sample
from berth.model.values.quantity import CPU, MEMORY, exact, rounded


class _Container(msgspec.Struct):
    """The measured use of one container."""

    usage: WireUsage


class _PodMetrics(msgspec.Struct):
    """A PodMetrics object as the metrics API sends it."""

    containers: list[_Container] | None = None


async def read_pod_sample(client: Client, pod: Pod) -> PodSample | None:
    """The pod's measured use, or None if it has not been measured yet."""
    path = path_of(NODE_SAMPLES.api_version, "pods", pod.namespace, pod.name)
    total: Counter[str] = Counter()
    try:
        body = await client.request("GET", path, seconds=10, attempts=1)
        for each in decode(body, _PodMetrics).containers or ():
            total.update(rounded(exact({CPU: each.usage.cpu, MEMORY: each.usage.memory})))
    except (ApiError, Unreachable) as error:
        if isinstance(error, ApiError) and error.status == 404:
            return None
        raise
    except BerthError:
        return None
    return pod_sample(pod, total[CPU], total[MEMORY])
