import asyncio
import json
import re

import yaml
from structlog.testing import capture_logs

from berth.kube.client import Client
from berth.kube.credentials import load_credentials
from berth.service import server_version
from berth.testing import node, pod, policy
from tests.e2e.janitor import MANIFESTS

DOCS = MANIFESTS.parent / "docs"


def test_every_metric_that_an_alert_or_the_dashboard_names_exists_and_counts(cluster, berth):
    operator = berth()
    cluster.add(node("a"), policy("bad", schedulerNames=["x"], plugins=[{"name": "No"}]), pod("ours", cpu=3))
    cluster.wait_event("ours", "Scheduled")
    cluster.add(pod("big", cpu=9), pod("gated", spec={"schedulingGates": [{"name": "example.com/g"}]}))
    cluster.add(pod("intruder", cpu=2, on="a", scheduler="other"))
    cluster.wait_event("a", "Overcommitted", "1 cpu more than it has", namespace="default")
    cluster.wait_policy("bad", status="False")
    expected = {
        'scheduler_schedule_attempts_total{profile="berth",result="scheduled"}': 1,
        'scheduler_pending_pods{queue="unschedulable"}': 1,
        'scheduler_pending_pods{queue="gated"}': 1,
        'berth_policies{kind="SchedulingPolicy",ready="false"}': 1,
        "berth_overcommits_total": 1,
        "berth_untested_server_version": 0,
    }
    assert {name: operator.metric(name) for name in expected} == expected

    rules = yaml.safe_load((MANIFESTS / "monitoring/alerts.yaml").read_text())["groups"][0]["rules"]
    panels = json.loads((MANIFESTS / "monitoring/dashboard.json").read_text())["panels"]
    queries = [
        each["expr"] for each in (*rules, *(target for panel in panels for target in panel["targets"]))
    ]
    served = set(re.findall(r"^\w+", operator.http("/metrics")[1], re.MULTILINE))
    assert all(
        set(re.findall(r"(\w+)\{", query)) and set(re.findall(r"(\w+)\{", query)) <= served
        for query in queries
    )
    assert all(rule["alert"] in (DOCS / "operations.md").read_text() for rule in rules)
    own = {re.sub("_(bucket|count|sum)$", "", name) for name in served if not name.startswith("process_")}
    assert {name for name in own if name not in (DOCS / "monitoring.md").read_text()} == set()


def test_a_newer_server_gives_a_warning_and_a_metric(sandbox, monkeypatch):
    # No newer server exists to run, so it is Berth that is made older.
    monkeypatch.setattr(server_version, "NEWEST_TESTED", (1, 0))

    async def first_reading():
        reading = asyncio.Future()
        async with Client(load_credentials(sandbox.kubeconfig)) as client:
            following = asyncio.create_task(server_version.follow_version(client, reading.set_result))
            await reading
            following.cancel()
        return reading.result()

    with capture_logs() as logs:
        assert asyncio.run(first_reading()) == 1
    assert "newer than any" in logs[0]["event"]
