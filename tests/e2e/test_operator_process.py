import json
import signal
import socket
from contextlib import closing

import pytest
import yaml

from berth.testing import node, pod
from tests.support.operators import Operators


@pytest.fixture
def berth(cluster):
    """These tests are about how the command starts and ends, so it is not forked."""
    with closing(Operators(cluster.sandbox)) as operators:
        yield operators


def edited(kubeconfig, folder, *, user=None, **cluster):
    config = yaml.safe_load(kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= cluster
    config["users"][0]["user"] |= user or {}
    (folder / "config").write_text(yaml.safe_dump(config))
    return folder / "config"


def only_line(operator):
    assert operator.process.wait(60) == 2
    [line] = operator.logs().splitlines()
    assert line.startswith("berth: ")
    return line


@pytest.fixture
def port():
    """Ours, and not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def test_it_stays_healthy_while_the_api_server_is_away_and_then_goes_on(cluster, berth):
    operator = berth()
    assert operator.http("/healthz") == operator.http("/readyz") == (200, "ok\n")
    cluster.sandbox.stop_apiserver()
    operator.wait_log("cannot reach the API server")
    assert operator.http("/healthz")[0] == 200
    cluster.sandbox.start_apiserver()
    cluster.add(node("a"), pod("web"))
    assert cluster.wait_bound("web") == "a"


def test_every_line_is_json_kopfs_included_and_none_is_a_warning(cluster, berth):
    operator = berth("--log-level", "debug", leader_elect=True)
    assert operator.stop() == 0
    lines = [json.loads(line) for line in operator.logs().splitlines()]
    assert any(line["logger"].startswith("kopf") for line in lines)
    assert [line for line in lines if line["level"] not in ("debug", "info")] == []
    assert yaml.safe_load(berth.kubeconfig.read_text())["users"][0]["user"]["token"] not in operator.logs()


def test_sigterm_in_a_burst_leaves_no_bound_pod_without_its_event(cluster, berth):
    cluster.add_many([node("a", pods=300), *(pod(f"p{i}") for i in range(300))])
    operator = berth()
    operator.process.send_signal(signal.SIGTERM)
    operator.process.send_signal(signal.SIGINT)  # A second signal does not cut the writes short.
    assert operator.process.wait(30) == 0
    announced = {
        event["involvedObject"]["name"] for event in cluster.list("Event", fields="reason=Scheduled")
    }
    assert announced
    assert announced == set(cluster.placements())
    assert {record["level"] for record in operator.records()} == {"info"}


def test_a_missing_kubeconfig_is_one_line(berth, tmp_path):
    assert "absent does not exist" in only_line(berth(kubeconfig=tmp_path / "absent", wait=False))


def test_an_unreachable_server_is_one_line(berth, tmp_path, port):
    server = f"https://127.0.0.1:{port.getsockname()[1]}"
    operator = berth(kubeconfig=edited(berth.kubeconfig, tmp_path, server=server), wait=False)
    assert f"cannot reach the API server at {server}" in only_line(operator)


def test_a_certificate_for_another_name_is_one_line(berth, tmp_path):
    kubeconfig = edited(berth.kubeconfig, tmp_path, **{"tls-server-name": "other.invalid"})
    assert "not valid for 'other.invalid'" in only_line(berth(kubeconfig=kubeconfig, wait=False))


def test_a_refused_token_is_one_line(berth, tmp_path):
    kubeconfig = edited(berth.kubeconfig, tmp_path, user={"token": "expired"})
    assert "refused the credentials" in only_line(berth(kubeconfig=kubeconfig, wait=False))


def test_a_busy_port_is_one_line(berth, port):
    port.listen()
    address = f"127.0.0.1:{port.getsockname()[1]}"
    line = only_line(berth("--http-address", address, wait=False))
    assert f"cannot listen on {address}: Address already in use" in line


def test_missing_permissions_are_named_in_one_line(cluster, berth):
    kubeconfig = cluster.sandbox.service_account_kubeconfig(cluster.namespace, "default")
    line = only_line(berth(kubeconfig=kubeconfig, wait=False))
    assert "missing permission to list " in line
    assert "create pods/binding" in line
