import pytest
import yaml
from msgspec import inspect

from berth.engine.decisions import AskAboutNodes, NodeAdvice, Preempt
from berth.engine.policies.policy import compile_policy, in_force
from berth.model.errors import BerthError
from berth.model.policies.eviction import EvictionSpec
from berth.model.policies.policy import LastGood, SchedulingSpec, StoredPolicy
from berth.model.policies.queue import QueueSpec
from berth.plugins.catalog import Catalog
from berth.testing import make_cluster, node, pod, policy
from tests.support.parts import expression, manifest
from tests.support.paths import MANIFESTS

CRDS = MANIFESTS / "crds"


def on(name):
    return {"matchLabels": {"kubernetes.io/hostname": name}}


def differences(schema, shape, path):
    """Where a CRD's schema and a Python type disagree on fields, types, bounds or defaults."""
    if isinstance(shape, inspect.UnionType):
        [shape] = [option for option in shape.types if not isinstance(option, inspect.NoneType)]
    names = {
        inspect.StrType: "string",
        inspect.LiteralType: "string",
        inspect.IntType: "integer",
        inspect.BoolType: "boolean",
    }
    expected = {
        "type": "array" if isinstance(shape, inspect.CollectionType) else names.get(type(shape), "object")
    }
    size = {"string": "Length", "array": "Items", "object": "Properties"}.get(expected["type"])
    for bound in ("min", "max") if size else ():
        expected[f"{bound}{size}"] = getattr(shape, f"{bound}_length", None)
    expected["pattern"] = getattr(shape, "pattern", None)
    if isinstance(shape, inspect.IntType) and shape.ge != -(2**31):
        expected["minimum"] = shape.ge
    yield from (f"{path}: {key}" for key, value in expected.items() if schema.get(key) != value)
    if set(schema.get("enum", ())) != set(getattr(shape, "values", ())):
        yield f"{path}: enum"
    if isinstance(shape, inspect.CollectionType):
        yield from differences(schema["items"], shape.item_type, f"{path}[]")
    if isinstance(shape, inspect.StructType):
        fields = {field.encode_name: field for field in shape.fields}
        yield from (
            f"{path}.{name}: on one side only" for name in fields.keys() ^ schema["properties"].keys()
        )
        for name in fields.keys() & schema["properties"].keys():
            field, own = fields[name], schema["properties"][name]
            if field.required != (name in schema.get("required", ())):
                yield f"{path}.{name}: required"
            if own.get("default") not in (None, {}, []) and own["default"] != field.default:
                yield f"{path}.{name}: default"
            yield from differences(own, field.type, f"{path}.{name}")


@pytest.mark.parametrize(
    ("plural", "kind"),
    [("schedulingpolicies", SchedulingSpec), ("evictionpolicies", EvictionSpec), ("queues", QueueSpec)],
)
def test_the_crd_and_the_python_types_agree(plural, kind):
    [version] = yaml.safe_load((CRDS / f"{plural}.yaml").read_text())["spec"]["versions"]
    schema = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert list(differences(schema, inspect.type_info(kind), "spec")) == []


def fit(**args):
    return {"plugins": [{"name": "NodeResourcesFit", "args": args}]}


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        (
            {"nodeSelecter": {}},
            "spec: unknown field 'nodeSelecter'; the nearest valid name is 'nodeSelector'",
        ),
        ({"plugins": [{"name": "CoolNodes"}]}, "a Python plugin must be installed or in --plugin-dir"),
        ({"plugins": [{"name": "imagelocality", "enabled": False}]}, "nearest valid name is 'ImageLocality'"),
        ({"plugins": [{"name": "DefaultPreemption"}]}, "spec.preemption.enabled"),
        (
            {"plugins": [{"name": "NodeResourcesFit", "enabled": False}]},
            "cannot be disabled; weight: 0 drops",
        ),
        ({"plugins": [{"name": "VolumeBinding", "enabled": False}]}, "cannot be disabled"),
        ({"plugins": [{"name": "NodePorts", "weight": 2}]}, "spec.plugins[0].weight: NodePorts has no score"),
        ({"plugins": [{"name": "NodePorts", "args": {"x": 1}}]}, "unknown field 'x'; none is accepted here"),
        (
            fit(scoringStrategy={"type": "MostAlocated"}),
            "args.scoringStrategy.type: unknown value 'MostAlocated'; the nearest",
        ),
        (
            fit(scoringStrategy={"resources": [{"name": "cpu", "weight": "2"}]}),
            "resources[0].weight: expected int, got str",
        ),
        (fit(scoringStrategy={"type": "RequestedToCapacityRatio"}), "needs requestedToCapacityRatio.shape"),
        (
            {"plugins": [{"name": "NodeAffinity", "args": {"addedAffinity": {"required": {}}}}]},
            "addedAffinity: unknown field",
        ),
        ({"schedulerNames": ["default-scheduler"]}, "cannot claim default-scheduler"),
        ({"extenders": [{"urlPrefix": "http://host:port"}]}, "spec.extenders[0]"),
    ],
)
def test_a_wrong_policy_names_the_field(spec, complaint):
    with pytest.raises(BerthError) as refusal:
        compile_policy("p", spec, Catalog())
    assert complaint in str(refusal.value)


def test_the_highest_priority_wins_and_then_the_first_name():
    policies = [policy("z", priority=1, nodeSelector=on("a")), policy("y", priority=1, nodeSelector=on("b"))]
    cluster = make_cluster(*(node(name) for name in "abc"), *policies, policy("x", nodeSelector=on("c")))
    assert cluster.schedule(pod("p")).node == "b"


def test_a_pod_is_not_placed_until_its_namespaces_labels_are_known_and_follows_their_changes():
    confined = policy("p", namespaceSelector={"matchLabels": {"team": "ml"}}, nodeSelector=on("none"))
    cluster = make_cluster(node("a"), confined, pod("p"))
    assert cluster.run() == []
    cluster.put(manifest("Namespace", "default", labels={"team": "ml"}))
    assert cluster.binds() == {}
    cluster.put(manifest("Namespace", "default"))
    assert cluster.binds() == {"p": "a"}


def test_a_policy_wakes_only_the_pods_that_it_concerns():
    cluster = make_cluster(pod("chosen", labels={"a": "b"}), pod("other"))
    cluster.run()
    cluster.put(policy("p", podSelector={"matchLabels": {"a": "b"}}))
    assert [decision.pod.name for decision in cluster.run()] == ["chosen"]


def test_a_policy_can_turn_preemption_off():
    off = policy("p", preemption={"enabled": False})
    cluster = make_cluster(node("a"), pod("old", cpu=4, on="a"), off, pod("p", cpu=1, priority=9))
    assert not any(isinstance(decision, Preempt) for decision in cluster.run())
    cluster.delete(off)
    assert any(isinstance(decision, Preempt) for decision in cluster.run())


def tier(operator, *values):
    return {"podSelector": {"matchExpressions": [expression("tier", operator, *values)]}}


@pytest.mark.parametrize(
    ("winner", "loser", "expected"),
    [
        (tier("In", "a"), tier("In", "b"), []),
        (tier("DoesNotExist"), tier("In", "b"), []),
        ({"schedulerNames": ["x"]}, {}, []),
        (tier("In", "a"), tier("NotIn", "b"), [(False, False)]),
        (tier("Exists"), tier("In", "a", "b"), [(True, False)]),
        ({}, {"nodeSelector": on("a")}, [(True, True)]),
        (
            {"nodeSelector": on("a")},
            {"nodeSelector": {"matchExpressions": [expression("kubernetes.io/hostname", "Exists")]}},
            [(True, False)],
        ),
    ],
)
def test_shadowing_is_judged_from_the_selectors(winner, loser, expected):
    policies = make_cluster(policy("a", **winner), policy("b", **loser)).scheduler.policies
    assert [shadow[1:] for shadow in policies.shadows(policies.ranked[1])] == expected


EXTENDED = policy("p", extenders=[{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}])


def test_pods_take_turns_at_an_extender_and_a_deleted_one_passes_its_turn_on():
    cluster = make_cluster(node("a"), EXTENDED, pod("first"), pod("second"), pod("third"))
    [question] = cluster.run()
    cluster.scheduler.extenders_answered(question, NodeAdvice(accepted=["a"]), 0)
    bind, question = cluster.run()
    assert (bind.pod.name, question.pod.name) == ("first", "second")
    cluster.delete(pod("second"))
    cluster.scheduler.extenders_answered(question, NodeAdvice(accepted=["a"]), 0)
    assert [(type(decision), decision.pod.name) for decision in cluster.run()] == [(AskAboutNodes, "third")]


def test_a_node_that_the_extender_never_saw_is_not_used_without_asking():
    cluster = make_cluster(node("a"), EXTENDED, pod("p"))
    [question] = cluster.run()
    cluster.put(node("a", cordoned=True), node("b"))
    cluster.scheduler.extenders_answered(question, NodeAdvice(accepted=["a"]), 0)
    assert [decision.nodes for decision in cluster.run()] == [("b",)]


def test_a_pod_that_an_extender_rejected_asks_again_unprompted():
    cluster = make_cluster(node("a"), EXTENDED, pod("p"))
    cluster.scheduler.extenders_answered(cluster.run()[0], NodeAdvice(rejected={"a": "busy"}), 0)
    assert cluster.run()[0].message.startswith("0/1 nodes are available: 1 busy.")
    assert cluster.run(after=29) == []
    assert [type(decision) for decision in cluster.run(after=1)] == [AskAboutNodes]


def test_a_remedy_does_not_count_the_nodes_that_an_extender_rejected():
    cluster = make_cluster(node("a"), node("b"), node("kept", taints=["pool:NoSchedule"]), EXTENDED, pod("p"))
    cluster.scheduler.extenders_answered(cluster.run()[0], NodeAdvice(rejected={"a": "no", "b": "no"}), 0)
    assert cluster.run()[0].message.endswith("tolerate the taint `pool` to open kept.")


def test_when_no_version_can_be_used_the_pods_of_either_wait():
    def version(tier):
        return {"podSelector": {"matchLabels": {"t": tier}}, "plugins": [{"name": "Gone"}]}

    stored = StoredPolicy("uid", "", "p", 2, version("new"), {})
    cluster = make_cluster(node("a"), *(pod(name, labels={"t": name}) for name in ("old", "new", "other")))
    cluster.scheduler.set_policies(
        [in_force(stored, LastGood(generation=1, spec=version("old")), Catalog())], 0
    )
    assert cluster.binds() == {"other": "a"}


def test_deleting_a_policy_frees_the_pods_that_wait_for_its_extender():
    cluster = make_cluster(node("a"), EXTENDED, pod("first"), pod("second"))
    cluster.run()
    cluster.delete(EXTENDED)
    assert cluster.binds() == {"first": "a", "second": "a"}
