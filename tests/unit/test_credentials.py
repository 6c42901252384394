import json
import os

import pytest

from berth.kube.connection import exec_plugin
from berth.kube.connection.credentials import load_credentials
from berth.model.errors import BerthError
from berth.sandbox.pki import Authority
from tests.support.exec_plugin import PAST, VERSION, ExecPlugin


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


@pytest.fixture
def plugin(tmp_path):
    return ExecPlugin(tmp_path)


@pytest.mark.parametrize(("expiry", "token"), [(PAST, "new"), ("2999-01-01T00:00:00Z", "old"), (None, "old")])
def test_an_exec_plugins_token_is_renewed_when_it_expires(tmp_path, plugin, expiry, token):
    plugin.issues(token="old", **({"expirationTimestamp": expiry} if expiry else {}))
    credentials = load_credentials(write(tmp_path, plugin.user))
    tls = credentials.tls
    plugin.issues(token="new")
    credentials.refresh()
    assert (credentials.authorization, credentials.tls) == (f"Bearer {token}", tls)


def test_an_exec_plugins_certificate_is_renewed_when_it_expires(tmp_path, plugin):
    def issue():
        Authority(tmp_path).issue_client("client", "berth")
        certificate, key = ((tmp_path / f"client.{end}").read_text() for end in ("crt", "key"))
        plugin.issues(clientCertificateData=certificate, clientKeyData=key, expirationTimestamp=PAST)

    issue()
    credentials = load_credentials(write(tmp_path, plugin.user))
    old = credentials.tls
    issue()
    credentials.refresh()
    assert credentials.tls is not old


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'the login service is away' >&2; exit 1", "exited with 1: the login service is away"),
        ("echo hello", "did not print an ExecCredential"),
        (f"""echo '{{"apiVersion": "{VERSION}", "status": {{}}}}'""", "neither a token nor"),
        ("""echo '{"apiVersion": "v0", "status": {"token": "t"}}'""", "answered in v0"),
    ],
)
def test_a_failing_exec_plugin_is_an_error_that_keeps_the_old_token(tmp_path, plugin, script, cause):
    plugin.issues(token="old", expirationTimestamp=PAST)
    config = write(tmp_path, plugin.user)
    credentials = load_credentials(config)
    plugin.runs_script(script)
    for attempt in (credentials.reload, credentials.refresh, lambda: load_credentials(config)):
        with pytest.raises(BerthError, match=cause):
            attempt()
    assert credentials.authorization == "Bearer old"


def test_an_exec_plugin_has_a_time_limit(tmp_path, plugin, monkeypatch):
    monkeypatch.setattr(exec_plugin, "_SECONDS", 0.1)
    plugin.runs_script("exec sleep 20")
    with pytest.raises(BerthError, match=r"did not finish in 0\.1 s"):
        load_credentials(write(tmp_path, plugin.user))


def test_an_exec_plugin_gets_its_environment_and_is_found_beside_the_kubeconfig(tmp_path, plugin):
    plugin.issues(token="t")
    (tmp_path / "login").write_text('#!/bin/sh\necho "$ROLE $KUBERNETES_EXEC_INFO" > seen; sh plugin.sh')
    (tmp_path / "login").chmod(0o700)
    stanza = {"apiVersion": VERSION, "command": "./login", "env": [{"name": "ROLE", "value": "admin"}]}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    config = write(tmp_path, {"exec": stanza | {"provideClusterInfo": True}}, extensions=extensions)
    assert load_credentials(config).authorization == "Bearer t"
    role, _, info = (tmp_path / "seen").read_text().partition(" ")
    cluster = json.loads(info)["spec"]["cluster"]
    assert (role, cluster["server"], cluster["config"]) == ("admin", "https://127.0.0.1:1", {"audience": "a"})


def test_a_token_file_that_is_empty_for_a_moment_does_not_make_berth_anonymous(tmp_path):
    (tmp_path / "token").write_text("old")
    credentials = load_credentials(write(tmp_path, {"tokenFile": "token"}))
    (tmp_path / "token").write_text("")
    with pytest.raises(BerthError, match="no longer gives a token"):
        credentials.reload()
    assert credentials.authorization == "Bearer old"


@pytest.mark.parametrize(
    ("no_proxy", "host", "proxied"),
    [
        ("", "api.example", True),
        ("", "127.0.0.1", False),
        ("", "[::1]", False),
        ("", "localhost", False),
        ("other.example, *", "api.example", False),
        ("corp.example", "corp.example", False),
        ("CORP.example", "api.corp.example", False),
        ("corp.example", "mycorp.example", True),
        (".corp.example", "api.corp.example", False),
        (".corp.example", "corp.example", True),
        ("*.corp.example", "api.corp.example:6443", False),
        ("*.corp.example", "corp.example", True),
        ("api.example:6443", "api.example:6443", False),
        ("api.example:6443", "api.example", True),
        ("api.example:443", "api.example", False),
        ("*.example:6443", "api.example:6443", False),
        ("192.0.2.0/24", "192.0.2.7", False),
        ("192.0.2.0/24", "198.51.100.7", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", False),
        ("192.0.2.7:6443", "192.0.2.7:8443", True),
        ("2.7", "192.0.2.7", True),
        ("2001:db8::1", "[2001:db8:0::1]:6443", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", False),
        ("[2001:db8::1]:6443", "[2001:db8::1]", True),
        (":443,[,a:b,/", "api.example", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(tmp_path, monkeypatch, no_proxy, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert bool(load_credentials(write(tmp_path, server=f"https://{host}")).proxy) is proxied


@pytest.mark.parametrize(
    "variables",
    [
        {"HTTPS_PROXY": "proxy.example:3128"},
        {"https_proxy": "http://proxy.example:3128", "HTTPS_PROXY": ""},
        {"https_proxy": "http://other.example", "HTTPS_PROXY": "http://proxy.example:3128"},
    ],
)
def test_a_proxy_needs_no_scheme_and_the_upper_case_variable_wins(tmp_path, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (
        load_credentials(write(tmp_path, server="https://api.example")).proxy == "http://proxy.example:3128"
    )


def test_a_socks_proxy_is_refused_without_showing_its_password(tmp_path):
    with pytest.raises(BerthError, match=r"config: the proxy's scheme is socks5, and Berth speaks only http"):
        load_credentials(write(tmp_path, **{"proxy-url": "socks5://me:secret@proxy.example"}))


def test_the_kubeconfigs_own_proxy_is_used(tmp_path):
    assert (
        load_credentials(write(tmp_path, **{"proxy-url": "http://proxy.example"})).proxy
        == "http://proxy.example"
    )
