"""Calls to an extender behave as those of kube-scheduler's Go client do."""

import asyncio
import ssl
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from berth.kube.extenders.calls import ExtenderCalls, ExtenderError
from berth.model.policies import policy
from berth.sandbox import free_port
from tests.support.extender import Extender

ASKED = {"Pod": {"metadata": {}}, "NodeNames": ["a"]}


def call(server, verb="filter", **fields):
    async def once():
        calls = ExtenderCalls(None, "berth-system")
        try:
            return await calls.call(policy.Extender(url_prefix=server.url, **fields), verb, ASKED)
        finally:
            await calls.close()

    return asyncio.run(once())


def failure(server, verb="filter", **fields):
    with pytest.raises(ExtenderError) as raised:
        call(server, verb, **fields)
    return raised.value


@pytest.fixture
def extender():
    with Extender(None) as running:
        yield running


def hand_made(name, issuer=None):
    """A key and a certificate with no key usage or key identifiers, as `openssl x509 -req` may make."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    signer, issuer_name = (issuer[0], issuer[1].subject) if issuer else (key, subject)
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    extension = address if name == "server" else x509.BasicConstraints(ca=True, path_length=None)
    return key, builder.add_extension(extension, critical=False).sign(signer, hashes.SHA256())


@pytest.fixture
def secure(tmp_path):
    """An extender under a root and an intermediate authority. `bundles` has each as a `caBundle`."""
    pem, root = serialization.Encoding.PEM, hand_made("root")
    middle = hand_made("middle", root)
    key, leaf = hand_made("server", middle)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "pem").write_bytes(private + leaf.public_bytes(pem) + middle[1].public_bytes(pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem")
    with Extender(None, tls) as running:
        authorities = {"root": root, "middle": middle, "stranger": hand_made("stranger")}
        running.bundles = {
            name: b64encode(a[1].public_bytes(pem)).decode() for name, a in authorities.items()
        }
        yield running


@pytest.mark.parametrize(
    ("status", "body", "in_doubt"),
    [
        (502, "", True),
        (503, "", True),
        (504, {"error": "upstream timed out"}, True),
        (408, "", True),
        (500, "", True),
        (500, {"Error": "no device is free"}, False),
        (200, {"Error": "no device is free"}, False),
        (404, "", False),
        (429, "", False),
    ],
)
def test_a_bind_is_in_doubt_unless_the_answer_rules_it_out(extender, status, body, in_doubt):
    extender.canned["bind"] = status, {}, body
    assert failure(extender, "bind").in_doubt is in_doubt


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_is_followed_with_the_same_body(extender, status):
    extender.canned["moved"] = status, {"Location": "/scheduler/filter"}, ""
    assert call(extender, "moved")["nodenames"] == ["a"]


def test_redirects_end_after_ten(extender):
    extender.canned["filter"] = 307, {"Location": "/scheduler/filter"}, ""
    assert "redirected 10 times" in str(failure(extender))
    assert len(extender.calls) == 10


def test_a_bind_that_was_answered_with_a_redirect_to_nowhere_is_in_doubt(extender):
    extender.canned["bind"] = 303, {"Location": f"http://127.0.0.1:{free_port()}/done"}, ""
    assert failure(extender, "bind").in_doubt


def test_a_redirect_never_gets_around_verification(extender, secure):
    extender.canned["up"] = 307, {"Location": f"{secure.url}/filter"}, ""
    secure.canned["down"] = 307, {"Location": f"{extender.url}/filter"}, ""
    assert "certificate verify failed" in str(failure(extender, "up"))
    assert "from https to http" in str(failure(secure, "down", ca_bundle=secure.bundles["root"]))
    assert [verb for verb, *_ in extender.calls + secure.calls] == ["up", "down"]


@pytest.mark.parametrize("authority", ["root", "middle"])
@pytest.mark.parametrize("flags", [0, ssl.VERIFY_X509_STRICT], ids=["as it is", "strict as in Python 3.13"])
def test_a_hand_made_authority_is_trusted_and_no_other(secure, monkeypatch, authority, flags):
    def default_context(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= flags
        return context

    monkeypatch.setattr(ssl, "create_default_context", default_context)
    assert call(secure, ca_bundle=secure.bundles[authority])["nodenames"] == ["a"]
    assert "certificate verify failed" in str(failure(secure, ca_bundle=secure.bundles["stranger"]))
