from pathlib import Path

import yaml
from on_demand_floor import OnDemandFloor

from berth.testing import make_cluster, node, pod

POLICY = yaml.safe_load((Path(__file__).parent / "policy.yaml").read_text())
ON_DEMAND = node("on-demand", labels={"karpenter.sh/capacity-type": "on-demand"})
SPOT = node("spot", labels={"karpenter.sh/capacity-type": "spot"})


def replicas(app, count):
    return [pod(f"{app}-{i}", cpu="100m", labels={"app": app}) for i in range(count)]


def test_two_replicas_of_each_workload_stay_on_demand_and_the_rest_go_to_spot():
    cluster = make_cluster(
        ON_DEMAND, SPOT, POLICY, *replicas("web", 4), *replicas("api", 3), plugins=[OnDemandFloor]
    )
    on_demand = [name for name, where in cluster.binds().items() if where == "on-demand"]
    assert on_demand == ["web-0", "web-1", "api-0", "api-1"]


def test_the_floor_waits_for_an_on_demand_node():
    cluster = make_cluster(SPOT, POLICY, *replicas("web", 3), plugins=[OnDemandFloor])
    assert cluster.binds() == {}
    cluster.put(ON_DEMAND)
    assert cluster.binds() == {"web-0": "on-demand", "web-1": "on-demand", "web-2": "spot"}
