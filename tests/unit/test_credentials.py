import json
import os
import sys

import pytest

from berth.kube.credentials import load_credentials
from berth.model.errors import BerthError


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


def write(folder, user=None, **cluster):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", **cluster}}],
        "users": [
            {"name": "a", "user": user or {"token": "first"}},
            {"name": "b", "user": {"token": "second"}},
        ],
        "contexts": [{"name": name, "context": {"cluster": "c", "user": name}} for name in "ab"],
        "current-context": "a",
    }
    (folder / "config").write_text(json.dumps(config))
    return folder / "config"


def test_kubeconfig_may_list_several_files_and_a_context_picks_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}{os.pathsep}{write(tmp_path)}")
    assert load_credentials().authorization == "Bearer first"
    assert load_credentials(context="b").authorization == "Bearer second"


def test_with_nothing_to_go_on_it_says_what_to_pass():
    with pytest.raises(BerthError, match="--kubeconfig"):
        load_credentials()


@pytest.mark.parametrize("text", ["", "[", "just text", "clusters: 3"])
def test_a_malformed_file_is_named(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(BerthError, match=r"^cannot use the kubeconfig .*config: [^\n]+$"):
        load_credentials(tmp_path / "config")


@pytest.mark.parametrize("field", [{"as": "nobody"}, {"as-groups": ["viewers"]}])
def test_impersonation_is_refused_and_not_ignored(tmp_path, field):
    config = write(tmp_path, {"token": "first", **field})
    with pytest.raises(BerthError, match=r"the user a has the field as.*does not impersonate"):
        load_credentials(config)
    assert load_credentials(config, "b").authorization == "Bearer second"


@pytest.mark.parametrize(
    "users", [{}, {"users": []}, {"users": None}, {"users": [{"name": "a", "user": {}}]}]
)
def test_a_kubeconfig_needs_no_user(tmp_path, users):
    config = json.loads(write(tmp_path).read_text())
    del config["users"]
    (tmp_path / "config").write_text(json.dumps(config | users))
    assert load_credentials(tmp_path / "config").authorization is None


def test_a_named_context_needs_no_current_one(tmp_path):
    config = json.loads(write(tmp_path).read_text())
    del config["current-context"]
    config["contexts"][1]["context"]["namespace"] = "shop"
    (tmp_path / "config").write_text(json.dumps(config))
    first, second = (load_credentials(tmp_path / "config", name) for name in "ab")
    assert (first.namespace, second.namespace, second.authorization) == ("default", "shop", "Bearer second")


def test_an_unknown_context_is_named(tmp_path):
    with pytest.raises(BerthError, match="elsewhere"):
        load_credentials(write(tmp_path), "elsewhere")


def test_an_exec_plugins_expired_token_is_renewed(tmp_path):
    version, reply = "client.authentication.k8s.io/v1", tmp_path / "reply"

    def issue(token):
        status = {"token": token, "expirationTimestamp": "2001-01-01T00:00:00Z"}
        reply.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))

    issue("old")
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": ["-c", f"print(open('{reply}').read())"],
    }
    credentials = load_credentials(write(tmp_path, {"exec": plugin}))
    tls = credentials.tls
    issue("new")
    credentials.refresh()
    assert (credentials.authorization, credentials.tls) == ("Bearer new", tls)


@pytest.mark.parametrize(
    ("host", "proxied"),
    [("api.example", True), ("api.internal", False), ("192.0.2.7", False), ("127.0.0.1", False)],
)
def test_the_environments_proxy_spares_loopback_and_no_proxy(tmp_path, monkeypatch, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example")
    monkeypatch.setenv("NO_PROXY", ".internal,192.0.2.0/24")
    assert bool(load_credentials(write(tmp_path, server=f"https://{host}")).proxy) is proxied


def test_the_kubeconfigs_own_proxy_is_used(tmp_path):
    assert (
        load_credentials(write(tmp_path, **{"proxy-url": "http://proxy.example"})).proxy
        == "http://proxy.example"
    )
