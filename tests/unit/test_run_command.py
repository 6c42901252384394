import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml
from structlog.testing import capture_logs

from berth.cli.common import parse_names
from berth.cli.main import app
from berth.cli.run import parse_address
from berth.engine.settings import Settings
from berth.model.errors import BerthError
from berth.service.options import Options
from berth.service.rights import PLACEHOLDERS, RIGHTS
from berth.service.scheduling import Scheduling
from tests.support.command import berth_command
from tests.support.paths import ROOT


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("berth"), "run", "--help"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & {"aiohttp", "kopf", "kubernetes", "numpy"}


def test_every_flag_has_a_variable_and_is_documented():
    page = (ROOT / "docs/running.md").read_text()
    for option in typer.main.get_command(app).commands["run"].params:
        assert option.envvar == f"BERTH_{option.name.upper()}"
        assert option.envvar in page


@pytest.mark.parametrize(("file", "rights"), [("rbac.yaml", RIGHTS), ("placeholders.yaml", PLACEHOLDERS)])
def test_the_shipped_role_grants_exactly_the_rights_that_are_checked(file, rights):
    granted = {
        (verb, group, resource)
        for manifest in yaml.safe_load_all((ROOT / "manifests" / file).read_text())
        for rule in manifest.get("rules", ())
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }
    assert granted == set(rights)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("localhost:80", ("localhost", 80)), ("[::1]:0", ("::1", 0)), (":8080", ("0.0.0.0", 8080))],
)
def test_an_address_is_a_host_and_a_port(text, expected):
    assert parse_address(text) == expected


@pytest.mark.parametrize("text", ["8080", "localhost", "localhost:http", "localhost:70000"])
def test_any_other_address_is_refused(text):
    with pytest.raises(BerthError, match="HOST:PORT"):
        parse_address(text)


@pytest.mark.parametrize("flags", [["9443"], ["127.0.0.1:0"], ["127.0.0.1:9443", "--dry-run"]])
def test_a_webhook_that_could_not_work_is_refused(flags, tmp_path):
    result = berth_command("run", "--kubeconfig", tmp_path / "none", "--webhook-address", *flags)
    assert (result.status, result.err.split()[:2]) == (2, ["berth:", "--webhook-address"])


@pytest.mark.parametrize("name", ["", "Berth", "a b", "-a", "a" * 64])
def test_a_name_that_no_pod_or_event_could_carry_is_refused(name):
    with pytest.raises(BerthError, match="--scheduler-name"):
        parse_names([name])


def test_a_loop_that_dies_stops_the_operator():
    async def scenario():
        stop = asyncio.Event()
        # With no client, each informer dies of an AttributeError.
        scheduling = Scheduling(None, Options(Settings(), None, None, None, leader_elect=False), stop.set)
        scheduling.start()
        await stop.wait()
        assert not scheduling.ready
        await scheduling.stop()
        assert "AttributeError" in scheduling.failed

    with capture_logs() as logs:
        asyncio.run(scenario())
    assert "A loop died" in [each["event"] for each in logs]
