"""The lean POSTs, against what a gateway may send. The API server's own replies are tested end to end."""

import asyncio
import socket
import ssl
from types import SimpleNamespace

import pytest
import uvloop

from berth.kube.connection import client as client_module
from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.connection.posts import Pool
from berth.sandbox.pki import Authority

CREATED = b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}"
HANG_UP = None


def converse(scripts, scenario):
    """Each connection gets the next script, which has the pieces of its reply to each request."""
    requests, scripts = [], iter(scripts)

    async def serve(reader, writer):
        for pieces in next(scripts):
            requests.append(await reader.readuntil(b"\r\n\r\n{}"))
            for piece in pieces:
                if piece is HANG_UP:
                    return writer.close()
                writer.write(piece)
                await asyncio.sleep(0.005)
        await reader.read()
        return writer.close()

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/k8s/c-1"
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            login = SimpleNamespace(
                server=address, tls=tls, tls_server_name=None, proxy=None, authorization="Bearer a"
            )
            async with Client(login) as client:
                await scenario(client)

    uvloop.run(main())
    return requests


def test_a_connection_is_kept_and_each_request_has_the_present_token():
    async def scenario(client):
        await client.create("/pods", {})
        client.credentials.authorization = "Bearer b"
        await client.create("/pods", {})

    first, second = converse(
        [[[CREATED], [b"HTTP/1.1 100 Continue\r\n\r\n", CREATED[:9], CREATED[9:]]]], scenario
    )
    assert first.startswith(b"POST /k8s/c-1/pods HTTP/1.1\r\nHost: 127.0.0.1:")
    assert (b"Bearer a\r\n" in first, b"Bearer b\r\n" in second) == (True, True)


@pytest.mark.parametrize(
    "pieces",
    [
        [b"Transfer-Encoding: chunked\r\n\r\n4\r\nslow\r\n", b"5\r\n down\r\n0\r\n\r\n", HANG_UP],
        [b"Connection: close\r\nContent-Length: 9\r\n\r\nslow down"],
        [b"\r\nslow", b" down", HANG_UP],
    ],
    ids=["chunked", "closing", "ended by the close"],
)
def test_a_refusal_is_read_whole_however_it_is_framed(pieces):
    async def scenario(client):
        with pytest.raises(ApiError, match="slow down") as raised:
            await client.create("/pods", {})
        assert (raised.value.status, raised.value.retry_after, client.throttled) == (429, 3, 1)

    converse([[[b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 3\r\n", *pieces]]], scenario)


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        ([HANG_UP], "disconnected"),
        ([CREATED[:-1], HANG_UP], "disconnected"),
        ([b"<html>"], "not HTTP"),
        ([], "timed out"),
    ],
)
def test_a_reply_that_is_lost_leaves_the_request_in_doubt_and_the_connection_is_not_used_again(
    pieces, cause, monkeypatch
):
    async def scenario(client):
        with monkeypatch.context() as patch, pytest.raises(Unreachable, match=cause) as raised:  # noqa: PT012
            patch.setattr(client_module, "_REQUEST_SECONDS", 30 if pieces else 0.01)
            await client.create("/pods", {})
        assert raised.value.sent
        await client.create("/pods", {})

    converse([[pieces], [[CREATED]]], scenario)


def test_the_right_to_write_is_checked_again_once_connected():
    async def scenario(client):
        answers = iter([None, PermissionError("no longer the leader")])

        async def check():
            if error := next(answers):
                raise error

        client.before_write = check
        with pytest.raises(Unreachable) as raised:
            await client.create("/pods", {})
        assert not raised.value.sent

    assert converse([[]], scenario) == []


def test_the_start_of_a_reply_that_nobody_asked_for_is_never_taken_for_the_next():
    async def scenario(client):
        await client.create("/pods", {})
        with pytest.raises(ApiError):
            await client.create("/pods", {})

    refusal = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"
    converse([[[CREATED + CREATED[:-1]], [refusal]], [[refusal]]], scenario)


def test_a_servers_name_may_end_in_a_dot_and_have_a_dead_address(tmp_path):
    Authority(tmp_path).issue_server("server", "api.test")
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")

    async def main(dead):
        server = await asyncio.start_server(lambda *_: None, "127.0.0.1", 0, ssl=serving)

        async def resolve(host, port, **_):
            both = dead.getsockname(), server.sockets[0].getsockname()
            found = both if host == "api.test." else [(host, port)]
            return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", address) for address in found]

        asyncio.get_running_loop().getaddrinfo = resolve
        pool = Pool("https://api.test.", ssl.create_default_context(cafile=tmp_path / "ca.crt"), None)
        assert await pool.connect(30)
        pool.close()
        server.close()

    # A listener whose queue is full drops what comes next.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as dead,
        socket.create_connection(dead.getsockname()),
    ):
        uvloop.run(main(dead))
