"""Queues with parents, and amounts of one flavor. The engine has both, and the CRD neither."""

from msgspec.structs import replace

from berth.model.policies.queue import Flavor, OfFlavor
from berth.model.values.frozen import FrozenMap
from berth.model.values.selector import Selector
from berth.testing import make_cluster, node
from berth.testing.cluster import record
from tests.support.parts import team
from tests.support.teams import GPU, hosts, job, victims

H100 = OfFlavor(GPU, "h100")


def with_queues(*objects, **fields_by_name):
    cluster = make_cluster(*objects)
    for name, fields in fields_by_name.items():
        namespace, queue = team(name)
        amounts = {key: FrozenMap(value) for key, value in fields.items() if isinstance(value, dict)}
        cluster.put(namespace)
        cluster.scheduler.put(replace(record(queue), **fields | amounts), cluster.now)
    return cluster


def with_flavors(*objects, **fields_by_name):
    nodes = (node(name, cpu=64, resources={GPU: 4}, labels={"model": name}) for name in ("h100", "l4"))
    cluster = with_queues(*nodes, *objects, **fields_by_name)
    cluster.scheduler.put(Flavor("h100", "", "h100", Selector.of({"model": "h100"})), cluster.now)
    return cluster


def test_a_parents_limit_holds_for_its_children_together():
    cluster = with_queues(*hosts(2), p={"limit": {GPU: 3}}, a={"parent": "p"}, b={"parent": "p"})
    cluster.put(*(job(f"{name}{i}") for name in "ab" for i in range(3)))
    assert len(cluster.binds()) == 3


def test_idle_room_is_shared_between_departments_before_teams():
    children = {"a": {"parent": "p"}, "b": {"parent": "p"}, "c": {"parent": "q"}}
    cluster = with_queues(*hosts(3), p={"guaranteed": {GPU: 0}}, q={}, **children)
    cluster.put(*(job(f"{name}{i}") for name in "abc" for i in range(12)))
    bound = [name[0] for name in cluster.binds(after=1) | cluster.binds(after=1)]
    assert [bound.count(name) for name in "abc"] == [3, 3, 6]


def test_a_circle_of_parents_harms_no_pod():
    cluster = with_queues(*hosts(1), a={"parent": "b", "limit": {GPU: 2}}, b={"parent": "a"})
    cluster.put(job("a0"), job("b0"))
    assert len(cluster.binds(after=1) | cluster.binds(after=1)) == 2


def test_a_limit_on_one_flavor_sends_the_rest_to_other_nodes():
    cluster = with_flavors(a={"limit": {H100: 1}})
    cluster.put(*(job(f"a{i}") for i in range(8)))
    assert sorted(cluster.binds().values()) == ["h100", "l4", "l4", "l4", "l4"]


def test_a_guarantee_of_one_flavor_is_reclaimed_on_that_flavors_nodes():
    running = job("a-h100", 4, on="h100"), job("a-l4", 4, on="l4")
    cluster = with_flavors(*running, a={}, b={"guaranteed": {H100: 4}})
    cluster.put(job("b0", 4))
    assert victims(cluster.run()) == ["a-h100"]
