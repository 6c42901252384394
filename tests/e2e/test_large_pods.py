"""The API server takes pods that are over Berth's limits, and each is told which limit that is."""

from berth.testing import node, pod
from tests.support import parts
from tests.support.large_pods import AT_THE_LIMIT, without


def test_each_pod_over_a_limit_is_told_so_and_the_others_are_placed(cluster, berth):
    terms = parts.apart(*(without(f"k{i}", "rack", namespaceSelector={}) for i in range(5000)))
    cluster.add(node("a"))
    berth()
    cluster.add(pod("running", on="a", scheduler="other", spec=terms))
    cluster.add(*(pod(f"p{i}", spec=build(limit + 1)) for i, (_, limit, build) in enumerate(AT_THE_LIMIT)))
    cluster.add(pod("plain"))
    assert cluster.wait_bound("plain") == "a"
    cluster.wait_event("running", "FailedScheduling", "(there are 5,000 in spec.affinity), so it heeds only")
    for number, (what, limit, _) in enumerate(AT_THE_LIMIT):
        condition = cluster.wait_unscheduled(f"p{number}", f"more than {limit:,} {what} ")
        assert condition["reason"] == "UnsupportedConstraint"
