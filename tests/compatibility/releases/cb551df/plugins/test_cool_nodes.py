from cool_nodes import CoolNodes

from berth.testing import make_cluster, node, pod, policy


def test_a_hot_node_is_avoided():
    cool = policy("cool", plugins=[{"name": "CoolNodes"}])
    cluster = make_cluster(node("hot", labels={"temperature": "90"}), node("mild"), cool, plugins=[CoolNodes])
    outcome = cluster.schedule(pod("web"))
    assert outcome.node == "mild"
    assert outcome.reasons == {"hot": ["node(s) were too hot (plugin CoolNodes)"]}
