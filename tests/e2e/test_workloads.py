from collections import Counter

from berth.model.nodes.node import ZONE
from berth.testing import node, pod
from tests.support.parts import apart, spread, term, workload


def test_a_deployment_with_zone_spread_rolls_out_and_rolls_over(cluster, berth):
    berth()
    replica = pod("web", cpu="100m", spec=spread({"app": "web"}, ZONE, matchLabelKeys=["pod-template-hash"]))
    cluster.add(*(node(name, labels={ZONE: name[0]}) for name in ("a1", "a2", "a3", "b1", "c1")))
    cluster.add(workload("Deployment", "web", 6, replica))

    def rolls_out_evenly():
        cluster.kubectl("rollout", "status", "deployment/web", "--timeout=30s")
        cluster.wait_for(lambda: len(cluster.placements()) == 6, "old replicas to go")
        assert Counter(name[0] for name in cluster.placements().values()) == {"a": 2, "b": 2, "c": 2}

    rolls_out_evenly()
    cluster.kubectl("rollout", "restart", "deployment/web")
    rolls_out_evenly()


def test_removing_a_pod_with_anti_affinity_wakes_those_it_kept_out(cluster, berth):
    cluster.add(
        node("a"), pod("guard", on="a", spec=apart(term({"app": "web"}))), pod("web", labels={"app": "web"})
    )
    berth()
    cluster.wait_unscheduled("web", "existing pods anti-affinity rules")
    cluster.delete("Pod", "guard", grace=0)
    assert cluster.wait_bound("web") == "a"
