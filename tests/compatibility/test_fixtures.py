"""Today's code opens, whole, what each release wrote."""

import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from berth.testing import node, pod
from tests.compatibility.fixtures import RELEASES, verdicts
from tests.compatibility.restoring import missing, restore
from tests.compatibility.stage import stage
from tests.support.command import berth_command, listed

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


@pytest.fixture(scope="module", params=sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def stored(release):
    """By kind, with the times moved as if it had all been written an hour ago."""
    text = (release / "stored.yaml").read_text()
    shift = datetime.now(UTC) - timedelta(hours=1) - datetime.fromisoformat(TIME.search(text)[0])
    shift = timedelta(seconds=int(shift.total_seconds()))
    moved = TIME.sub(lambda time: f"{datetime.fromisoformat(time[0]) + shift:%Y-%m-%dT%H:%M:%SZ}", text)
    return {each["kind"]: each for each in yaml.safe_load_all(moved)}


@pytest.fixture(scope="module")
def cluster(stored):
    """Holds the stored objects under today's CRDs, with today's operator running."""
    with stage() as (cluster, berth):
        for kind in ("SchedulingPolicy", "EvictionPolicy", "Node", "Pod"):
            restore(cluster, stored[kind])
        # The SchedulingPolicy's status says that its pool has nodes.
        cluster.add(*(node(name, labels={"pool": "gpu"}) for name in ("idle", "busy")))
        berth()
        yield cluster


def test_a_snapshot_is_read_with_every_field_of_every_object(release):
    old = json.loads((release / "snapshot.json").read_text())
    again = berth_command("snapshot", "--cluster", release / "snapshot.json")
    assert (again.status, missing(old["objects"], again.json["objects"])) == (0, [])


def test_a_snapshot_gives_the_verdicts_that_it_gave(release):
    old = yaml.safe_load((release / "verdicts.yaml").read_text())
    assert verdicts(release / "snapshot.json", old) == old


def test_a_scheduling_policy_keeps_its_last_good_version_in_force(cluster, stored):
    cluster.add(node("plain"), pod("load", cpu=2, on="busy"), pod("fuller", cpu=3, on="plain"))
    cluster.add(pod("new", cpu=1, scheduler="ml"))
    # Without the selector it would be the fullest node, and without the arguments the emptiest.
    cluster.wait_event("new", "Scheduled", "to busy under SchedulingPolicy ml")
    old, new = stored["SchedulingPolicy"]["status"], cluster.get("SchedulingPolicy", "ml")["status"]
    for condition in old["conditions"]:
        del condition["message"]
    assert missing(old, new) == []


def test_an_eviction_policy_drains_and_counts_on_from_its_status(cluster, stored):
    cluster.add(node("room"), node("draining", taints=["maintenance:NoSchedule"]), pod("due", on="draining"))
    cluster.wait_event("due", "Evicted", "under EvictionPolicy drain")
    old = stored["EvictionPolicy"]["status"]

    def counted():
        new = cluster.get("EvictionPolicy", "drain")["status"]
        assert (new["evicted"], new["inForceSince"]) == (old["evicted"] + 1, old["inForceSince"])
        return True

    cluster.wait_for(counted)


def test_a_countdown_keeps_its_deadline(cluster, stored):
    deadline = TIME.search(stored["Event"]["note"])[0]
    assert TIME.search(cluster.wait_event("counting", "EvictionPlanned")["note"])[0] == deadline
    assert missing(stored["Pod"]["status"], cluster.get("Pod", "counting")["status"]) == []


def test_the_documented_plugins_pass_their_own_tests(release, tmp_path):
    shutil.copytree(release / "plugins", tmp_path / "plugins")
    command = [sys.executable, "-m", "pytest", "plugins", "--import-mode=prepend", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("policy", "labels"),
    [("cool.yaml", {"temperature": "65"}), ("policy.yaml", {"karpenter.sh/capacity-type": "spot"})],
)
def test_the_documented_plugins_load_from_a_folder_and_take_their_arguments(
    release, tmp_path, policy, labels
):
    plugins, cluster = release / "plugins", tmp_path / "cluster.json"
    cluster.write_bytes(listed(node("avoided", cpu=64, labels=labels), node("other")))
    placed = berth_command(
        *("simulate", "-f", "-", "--cluster", cluster, "-o", "json"),
        *("--policy", plugins / policy, "--plugin-dir", plugins),
        stdin=listed(pod("web", cpu=1, labels={"app": "web"})),
    )
    assert [each["node"] for each in placed.json["placed"]] == ["other"]
