import numpy as np
import pytest

from berth.engine.decisions import Bind, Fault, Report
from berth.files.plugin_sources import PluginSources, catalog_of
from berth.plugins import Change, Plugin, Rejection, node_filter, node_score
from berth.plugins.custom.guard import PluginError
from berth.testing import make_cluster, node, pod, policy
from tests.support import parts


def test_a_plain_function_is_asked_once_for_each_workload_and_node_until_the_node_changes():
    asked = []

    @node_score
    def Cheap(pod, node):
        asked.append((pod.labels["app"], node.name))
        return int(node.labels["discount"])

    cluster = make_cluster(
        node("a", labels={"discount": "0"}), node("b", labels={"discount": "90"}), plugins=[Cheap()]
    )
    cluster.put(*(pod(f"p{i}", labels={"app": "web"}) for i in range(3)))
    assert set(cluster.binds().values()) == {"b"}
    cluster.put(node("a", labels={"discount": "100"}), pod("later", labels={"app": "web"}))
    assert cluster.binds() == {"later": "a"}
    assert asked == [("web", "a"), ("web", "b"), ("web", "a")]


def test_a_plain_filter_that_forgets_to_return_is_an_error_and_not_a_verdict():
    plugin = node_filter(lambda pod, node: None)
    with pytest.raises(PluginError, match="must return True, False or a reason"):
        make_cluster(node("a"), plugins=[plugin()]).schedule(pod("p"))


@pytest.mark.parametrize(
    ("hook", "result"),
    [
        ("score", np.array([1, 101])),
        ("score", np.array([np.nan, 1])),
        ("score", np.array([1])),
        ("score", "high"),
        ("filter", np.array([True, False])),
        ("filter", [Rejection(np.array([0, 1]), "numbers")]),
        ("filter", [Rejection(np.array([True]), "short")]),
        ("filter", ["text"]),
        ("precheck", 7),
    ],
)
def test_nonsense_from_a_plugin_fails_the_pod_and_places_nothing(hook, result):
    odd = type("Odd", (Plugin,), {hook: lambda *_: result})
    scheduler = make_cluster(node("a"), node("b"), pod("p"), plugins=[odd()]).scheduler
    _, report = scheduler.step(0)
    assert (report.reason, report.message.startswith(f"plugin Odd failed in {hook}")) == (
        "SchedulerError",
        True,
    )
    assert list(scheduler.cluster.pods) == []


def test_a_plugin_cannot_write_to_the_states_columns():
    class Vandal(Plugin):
        def filter(self, pod, cluster):
            cluster.nodes.allocatable("cpu")[:] = 10**6

    with pytest.raises(PluginError, match="read-only"):
        make_cluster(node("a"), plugins=[Vandal()]).schedule(pod("p"))


def test_files_that_clash_or_fail_are_set_aside_and_the_rest_load(tmp_path):
    for file, name in {
        "a": "Twice",
        "b": "Twice",
        "c": "Good",
        "d": "NodePorts",
        "test_e": "Skipped",
    }.items():
        (tmp_path / f"{file}.py").write_text(
            f"\ufefffrom berth.plugins import Plugin\r\nclass {name}(Plugin): ...\r\n"
        )
    (tmp_path / "f.py").write_text("raise SystemExit(3)\nclass Quitter: ...")
    catalog = catalog_of(PluginSources([tmp_path]).scan())
    assert catalog.installed.keys() - catalog.set_aside.keys() == {"Good"}
    assert catalog.set_aside == {
        "Twice": "both a.py and b.py define it",
        "NodePorts": "d.py failed to import: NameError: NodePorts is the name of a built-in plugin",
        "Quitter": "f.py failed to import: SystemExit: 3",
    }


@pytest.mark.parametrize("decorator", [node_filter, node_score])
def test_a_plain_function_may_fail_on_nodes_that_are_ruled_out_and_on_no_others(decorator):
    @decorator
    def Memory(pod, node):
        return int(node.labels["gpu-mem"]) if decorator is node_score else bool(node.labels["gpu-mem"])

    nodes = node("a", labels={"gpu-mem": "80"}), node("b", labels={"gpu-mem": "40"}), node("c", cordoned=True)
    cluster = make_cluster(*nodes, plugins=[Memory()])
    assert cluster.schedule(pod("p")).node in "ab"
    cluster.put(node("c"))
    with pytest.raises(PluginError, match=r"KeyError.* on c|on c: KeyError\('gpu-mem'\)$"):
        cluster.schedule(pod("q"))


class Moody(Plugin):
    """Fails for the pods labelled `moody`, once it is told to."""

    error = None
    wakes_on = Change.NODES

    def filter(self, pod, cluster):
        if self.error and "moody" in pod.labels:
            raise self.error
        return ()


def test_a_plugin_that_fails_while_its_pod_waits_for_a_claim_fails_that_pod_alone():
    moody, user = Moody(), pod("p", labels={"moody": ""}, spec=parts.mounting("data"))
    cluster = make_cluster(node("a"), parts.storage_class(), parts.claim("data"), user, plugins=[moody])
    cluster.run()
    moody.error = ValueError("no")
    cluster.put(parts.volume("v"), parts.claim("data", bound_to="v"), pod("other"))
    decisions = [each for step in iter(lambda: cluster.scheduler.step(0), None) for each in step]
    assert [(type(d), d.pod.name) for d in decisions] == [(Fault, "p"), (Report, "p"), (Bind, "other")]


@pytest.mark.parametrize("hook", ["__init__", "precheck", "filter", "score"])
def test_ctrl_c_inside_a_plugin_stops_the_program(hook):
    def interrupted(*_):
        raise KeyboardInterrupt

    slow, using = type("Slow", (Plugin,), {hook: interrupted}), policy("p", plugins=[{"name": "Slow"}])
    with pytest.raises(KeyboardInterrupt):
        make_cluster(node("a"), using, plugins=[slow]).schedule(pod("p"))
