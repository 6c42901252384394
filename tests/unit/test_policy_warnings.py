"""A valid policy that names something which the cluster does not have."""

import pytest

from berth.model.nodes.node import ZONE
from berth.testing import node, policy
from tests.support.command import berth_command, listed
from tests.support.parts import PREFERRED, REQUIRED, drain, expression, manifest

GPU = "nvidia.com/gpu"
CLUSTER = [
    node("a", labels={"pool": "general", ZONE: "one"}),
    node("b", labels={"pool": "gpu"}, resources={GPU: 8}),
    manifest("Namespace", "ml", labels={"team": "ml"}),
]


def plugin(name, **args):
    return [{"name": name, "args": args}]


def scoring(resource):
    return plugin("NodeResourcesFit", scoringStrategy={"resources": [{"name": resource}]})


def spreading(key):
    constraint = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"}
    return plugin("PodTopologySpread", defaultingType="List", defaultConstraints=[constraint])


def pool(name):
    return {"matchExpressions": [expression("pool", "In", name)]}


def requiring(name):
    return plugin("NodeAffinity", addedAffinity={REQUIRED: {"nodeSelectorTerms": [pool(name)]}})


def preferring(name):
    return plugin("NodeAffinity", addedAffinity={PREFERRED: [{"weight": 1, "preference": pool(name)}]})


@pytest.fixture
def warnings(tmp_path):
    """Those of `check`, which must also be those of `diff`."""

    def run(written, objects=CLUSTER, beside=()):
        (tmp_path / "cluster.json").write_bytes(listed(*objects))
        asked = ("-", "--cluster", tmp_path / "cluster.json", "-o", "json")
        checked, diff = (
            berth_command("policy", v, *asked, stdin=listed(written, *beside)) for v in ("check", "diff")
        )
        [result] = checked.json["policies"]
        assert (checked.status, diff.status, result["valid"]) == (0, 0, True)
        assert diff.json["warnings"] == [f"{written['kind']} p: {each}" for each in result["warnings"]]
        assert all(
            f"Warning: {each}" in both.err for each in diff.json["warnings"] for both in (checked, diff)
        )
        return result["warnings"]

    return run


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (
            policy("p", plugins=scoring("nvidia.com/gpus")),
            "NodeResourcesFit scores nvidia.com/gpus, which no node has; did you mean nvidia.com/gpu?",
        ),
        (
            policy("p", plugins=plugin("NodeResourcesBalancedAllocation", resources=[{"name": "cpus"}])),
            "scores cpus, which no node has; did you mean cpu?",
        ),
        (policy("p", plugins=plugin("Fragmentation", resource="amd.com/gpu")), "scores amd.com/gpu"),
        (
            policy("p", plugins=scoring(GPU), nodeSelector=pool("general")),
            "scores nvidia.com/gpu, which no node within the nodeSelector has.",
        ),
        (
            policy("p", plugins=scoring(GPU), nodeSelector=pool("gpus")),
            "The nodeSelector matches no node, so its pods wait; did you mean pool=gpu?",
        ),
        (policy("p", nodeSelector={"matchLabels": {"pools": "gpu"}}), "did you mean the label pool?"),
        (policy("p", nodeSelector={"matchLabels": {"pool": "gpu", ZONE: "one"}}), "so its pods wait."),
        (policy("p", plugins=requiring("tpu")), "The required addedAffinity matches no node"),
        (
            policy("p", plugins=requiring("gpu"), nodeSelector=pool("general")),
            "no node within the nodeSelector",
        ),
        (policy("p", plugins=preferring("tpu")), "A preferred addedAffinity matches no node"),
        (policy("p", plugins=spreading(f"{ZONE}s")), f"did you mean {ZONE}?"),
        (policy("p", rules=[{"score": "has(node.labels.pol) ? 1 : 0"}]), "rules[0] reads the label 'pol'"),
        (policy("p", namespaceSelector={"matchLabels": {"team": "ai"}}), "matches no namespace"),
        (drain("p", namespaceSelector={"matchLabels": {"teams": "ml"}}), "did you mean the label team?"),
    ],
)
def test_a_name_that_matches_nothing_gets_one_warning(warnings, written, said):
    [warning] = warnings(written)
    assert said in warning


@pytest.mark.parametrize(
    "written",
    [
        policy("p"),
        policy(
            "p",
            nodeSelector=pool("gpu"),
            plugins=[*scoring(GPU), *requiring("gpu"), {"name": "Fragmentation"}],
        ),
        policy("p", plugins=[*spreading(ZONE), *preferring("gpu")]),
        policy("p", plugins=[scoring("amd.com/gpu")[0] | {"weight": 0}]),
        policy("p", podSelector={"matchLabels": {"job": "of-tomorrow"}}),
        drain("p", namespaceSelector={"matchLabels": {"team": "ml"}}),
    ],
)
def test_a_policy_whose_names_all_match_gets_none(warnings, written):
    assert warnings(written) == []


def test_a_cluster_that_was_saved_without_namespaces_says_nothing_against_a_namespace_selector(warnings):
    assert warnings(policy("p", namespaceSelector={"matchLabels": {"team": "ml"}}), CLUSTER[:2]) == []


@pytest.mark.parametrize("label", [{"team": "ai"}, {"kubernetes.io/metadata.name": "new"}])
def test_a_namespace_that_comes_with_the_policy_counts(warnings, label):
    written = policy("p", namespaceSelector={"matchLabels": label})
    assert warnings(written, beside=[manifest("Namespace", "new", labels={"team": "ai"})]) == []
    foreign = manifest("Namespace", "new", labels={"team": "ai"}) | {"apiVersion": "example.com/v1"}
    for other in (
        manifest("Namespace", "other"),
        manifest("Namespace", "ml", labels={"team": "ai"}),
        foreign,
    ):
        assert len(warnings(written, beside=[other])) == 1
