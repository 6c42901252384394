"""Declaring a kind: Berth's own, and a plugin's."""

import textwrap

import msgspec
import pytest

from berth.files.plugin_sources import PluginSources, catalog_of
from berth.files.snapshot import read_snapshot, snapshot_of
from berth.model import wire
from berth.model.api.kind import CATCHING_UP, Kind, Older, source_of, unavailable
from berth.model.api.kinds import KINDS, kind_for, parse_object
from berth.model.gangs import gang
from berth.model.record import Record
from berth.plugins import Change, Plugin, Rejection, custom_kind
from berth.testing import make_cluster, node, pod
from berth.whatif.world import World

Permit = custom_kind("example.com/v1", "Permit", "permits", namespaced=True)
Other = custom_kind("example.com/v1", "Other", "others", namespaced=False)


class Sized(Record, frozen=True):
    size: int


class New(wire.Object):
    size: int = 0


class Old(wire.Object):
    count: int = 0


def sized(item, size):
    return Sized(item.metadata.uid, item.metadata.namespace, item.metadata.name, size)


NAMESAKE = Kind(
    *(
        "PodGroup",
        "example.com/v1",
        "podgroups",
        New,
        lambda new: sized(new, new.size),
        Sized,
        Change.WORKLOADS,
    ),
    optional=True,
    qualified=True,
    older=(Older("v1beta1"), Older("v1alpha1", Old, lambda old: sized(old, old.count))),
)


def custom(kind, name, api_version="example.com/v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def test_no_two_kinds_share_a_name_in_snapshots_or_metrics():
    assert len({kind.key for kind in KINDS}) == len({kind.resource for kind in KINDS}) == len(KINDS)


def test_a_manifest_is_read_by_its_group_and_version():
    kinds = (*KINDS, NAMESAKE)
    assert type(parse_object(custom("PodGroup", "g", gang.API_VERSION), kinds)) is gang.PodGroup
    sizes = {
        version: parse_object(custom("PodGroup", "g", f"example.com/{version}", size=1, count=2), kinds).size
        for version in ("v1", "v1beta1", "v1alpha1")
    }
    assert sizes == {"v1": 1, "v1beta1": 1, "v1alpha1": 2}
    assert source_of(custom("PodGroup", "g", "example.org/v1"), kinds) is None


def test_a_snapshot_keeps_namesakes_and_versions_apart():
    before, after = World.reading([NAMESAKE]), World.reading([NAMESAKE])
    before.add("PodGroup", gang.WirePodGroup(wire.Metadata("new")))
    before.add(NAMESAKE.key, New(wire.Metadata("new"), size=1))
    before.add(NAMESAKE.key, Old(wire.Metadata("old"), count=2))
    read_snapshot(msgspec.json.decode(msgspec.json.encode(snapshot_of(before, ""))), after)
    assert after.objects == before.objects
    assert [NAMESAKE.read(item).size for item in after.all(NAMESAKE.key)] == [1, 2]


class NeedsPermit(Plugin):
    reads = (Permit,)
    wakes_on = Change.NONE

    def __init__(self):
        self.asked = 0

    def filter(self, pod, cluster):
        self.asked += 1
        if cluster.objects.get(Permit, pod.name, pod.namespace) is None:
            yield Rejection(~cluster.nodes.named(), "node(s) wanted a permit")

    def helped_by(self, event, pod, cluster):
        return event.node is not None


def test_a_plugin_is_woken_by_its_own_kind_and_by_no_other_plugins():
    plugin = NeedsPermit()
    cluster = make_cluster(node("a"), pod("p"), plugins=[plugin, type("Else", (Plugin,), {"reads": [Other]})])
    assert cluster.binds() == {}
    asked = plugin.asked
    cluster.put(custom("Other", "p"))
    assert (cluster.binds(after=10), plugin.asked) == ({}, asked)
    cluster.put(custom("Permit", "p"))
    assert cluster.binds() == {"p": "a"}


def test_a_plugin_is_not_asked_while_its_kind_is_unavailable():
    plugin, notice = NeedsPermit(), unavailable(kind_for(Permit), "no right")
    cluster = make_cluster(node("a"), custom("Permit", "p"), plugins=[plugin])
    cluster.scheduler.put(notice, 0)
    why = "cannot read permits.example.com: no right (plugin NeedsPermit)"
    assert cluster.assess(pod("p")).reasons == {"a": [why]}
    cluster.put(pod("p"))
    [report] = cluster.run()
    assert (report.reason, report.message, plugin.asked) == ("NotAdmitted", why, 0)
    cluster.scheduler.delete(notice.uid, 0)
    assert cluster.binds() == {"p": "a"}


def test_a_short_gap_in_a_watch_disturbs_no_pod_that_waits():
    cluster = make_cluster(node("a"), pod("p"), plugins=[NeedsPermit()])
    cluster.run()
    cluster.scheduler.put(unavailable(kind_for(Permit), CATCHING_UP), 0)
    assert cluster.run(after=10) == []
    cluster.scheduler.put(unavailable(kind_for(Permit), "no right"), 10)
    assert [report.reason for report in cluster.run()] == ["NotAdmitted"]


def test_patched_follows_the_rules_of_a_merge_patch():
    written = custom("Permit", "p", spec={"a": {"b": 1, "c": 2}, "list": [1, 2], "gone": 1}, status={"x": 1})
    permit = make_cluster(written, plugins=[NeedsPermit]).objects.get(Permit, "p", "default")
    spec = {"a": {"b": None, "d": {"e": None}}, "list": [{"k": 3}], "gone": None}
    after = permit.patched({"metadata": {"labels": {"l": "v"}}, "spec": spec, "status": None})
    assert (after.labels, after.spec, after.status) == (
        {"l": "v"},
        {"a": {"c": 2, "d": {}}, "list": ({"k": 3},)},
        {},
    )
    assert permit.spec["gone"] == 1


def seat(version="v1"):
    return f'(custom_kind("example.com/{version}", "Seat", "seats", namespaced=False),)'


@pytest.mark.parametrize(
    ("reads", "trouble"),
    [
        (seat(), None),
        (seat("v2"), "it and First declare seats.example.com differently"),
        (seat()[:-2] + ")", "reads must be a tuple"),
        ('("seats",)', "reads must be a tuple"),
        ('(custom_kind("v1", "Pod", "pods", namespaced=True),)', "which Berth reads itself"),
        ('(custom_kind("v1", "Seat", "seats/status", namespaced=True),)', "expected something like 'seats'"),
    ],
)
def test_two_files_may_read_one_kind_and_a_wrong_declaration_sets_its_plugin_aside(tmp_path, reads, trouble):
    for name, declared in (("First", seat()), ("Second", reads)):
        code = f"""
            from berth.plugins import Plugin, custom_kind
            class {name}(Plugin):
                reads = {declared}
        """
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(code))
    catalog = catalog_of(PluginSources([tmp_path]).scan())
    if trouble is None:
        assert (catalog.set_aside, [kind.key for kind in catalog.kinds]) == ({}, ["Seat.example.com"])
    else:
        assert trouble in catalog.set_aside["Second"]
