"""Which stored certificates the webhook goes on using."""

from datetime import UTC, datetime, timedelta

import pytest

from berth.kube.webhook.certificates import LIFETIME, KeyPair, issue, time_left

HOST, NOW = "berth-webhook.berth-system.svc", datetime(2030, 1, 1, tzinfo=UTC)
GOOD = issue(HOST, NOW)


def test_a_certificate_lasts_its_lifetime_and_allows_for_a_slow_clock():
    assert time_left(GOOD, HOST, NOW) == LIFETIME
    assert time_left(GOOD, HOST, NOW - timedelta(minutes=5)) > LIFETIME


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param(KeyPair(b"", b""), id="empty"),
        pytest.param(GOOD._replace(certificate=b"\xff text"), id="not a certificate"),
        pytest.param(GOOD._replace(key=issue(HOST, NOW).key), id="another key"),
        pytest.param(issue("berth-webhook.elsewhere.svc", NOW), id="another namespace"),
        pytest.param(issue(HOST, NOW - 2 * LIFETIME), id="expired"),
        pytest.param(issue(HOST, NOW + timedelta(days=1)), id="not valid yet"),
    ],
)
def test_a_pair_that_cannot_serve_has_no_time_left(pair):
    assert time_left(pair, HOST, NOW) == timedelta()
