from berth.model.nodes.node import ZONE
from berth.plugins.neighbours.inter_pod_affinity import BAD_COMPANY, NO_COMPANY, UNWELCOME
from berth.testing import make_cluster, node, pod
from tests.support.parts import PREFERRED, apart, manifest, near, term

WEB, DB = {"app": "web"}, {"app": "db"}


def test_anti_affinity_holds_in_both_directions():
    cluster = make_cluster(
        node("a"), node("b"), pod("guard", on="a", spec=apart(term(WEB))), pod("db", on="b", labels=DB)
    )
    reasons = cluster.assess(pod("p", labels=WEB, spec=apart(term(DB)))).reasons
    assert reasons == {"a": [UNWELCOME], "b": [BAD_COMPANY]}


def test_removing_a_pod_with_anti_affinity_wakes_those_it_kept_out():
    guard = pod("guard", on="a", spec=apart(term(WEB)))
    cluster = make_cluster(node("a"), guard)
    assert cluster.schedule(pod("web", labels=WEB)).node is None
    cluster.delete(guard)
    assert cluster.binds() == {"web": "a"}


def test_a_pod_waits_for_its_company_and_ignores_strangers():
    cluster = make_cluster(node("a"), node("b"))
    assert cluster.schedule(pod("p", spec=near(term(DB)))).reasons == {"a": [NO_COMPANY], "b": [NO_COMPANY]}
    cluster.put(pod("stranger", on="a", labels=WEB))
    assert cluster.run() == []
    cluster.put(pod("db", on="b", labels=DB))
    assert cluster.binds() == {"p": "b"}


def test_the_first_of_a_self_affine_group_may_start_wherever_the_key_is_and_the_rest_follow():
    cluster = make_cluster(node("bare"), *(node(name, labels={ZONE: name}) for name in "ab"))
    cluster.put(*(pod(f"p{i}", labels=WEB, spec=near(term(WEB, ZONE))) for i in range(4)))
    assert list(cluster.binds().values()) in (["a"] * 4, ["b"] * 4)


def test_one_pod_must_match_all_required_terms():
    cluster = make_cluster(
        node("a"), pod("x", on="a", labels={"x": "1"}), pod("y", on="a", labels={"y": "1"})
    )
    assert cluster.assess(pod("p", spec=near(term({"x": "1"}), term({"y": "1"})))).reasons == {
        "a": [NO_COMPANY]
    }


def test_relabelling_a_namespace_changes_whom_a_term_covers():
    cluster = make_cluster(
        node("a"), manifest("Namespace", "data"), pod("db", on="a", labels=DB, namespace="data")
    )
    assert (
        cluster.schedule(pod("p", spec=near(term(DB, namespaceSelector={"matchLabels": {"t": "1"}})))).node
        is None
    )
    cluster.put(manifest("Namespace", "data", labels={"t": "1"}))
    assert cluster.binds() == {"p": "a"}


def test_scores_add_the_pods_own_preferences_and_those_of_its_neighbours():
    def prefers(kind, weight, labels):
        return {"affinity": {kind: {PREFERRED: [{"weight": weight, "podAffinityTerm": term(labels)}]}}}

    cluster = make_cluster(
        *(node(name) for name in "abc"),
        pod("db", on="a", labels=DB),
        pod("shy", on="b", spec=prefers("podAntiAffinity", 10, WEB)),
    )
    scores = cluster.assess(pod("p", labels=WEB, spec=prefers("podAffinity", 30, DB))).scores
    assert scores["InterPodAffinity"] == {"a": 200, "b": 0, "c": 50}
