import pytest

from berth.kube.connection.errors import ApiError, Unreachable, api_error
from berth.kube.connection.replies import may_have_applied
from berth.kube.writes.events import event_name
from berth.kube.writes.pods import Waiting, next_status
from berth.model.api.kinds import parse_object
from berth.model.values.text import capped
from berth.testing import pod

NO_ROOM = Waiting("Unschedulable", "no room", 1, None, "2030-01-01T00:00:00Z")


def waiting_pod(message):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return parse_object(pod("web", status={"conditions": [condition]}))


def test_a_condition_that_the_pod_shows_or_is_about_to_is_not_written_again():
    assert next_status(waiting_pod("no room"), NO_ROOM, None) is None
    assert next_status(waiting_pod("older"), NO_ROOM._replace(since="later"), NO_ROOM) is None


def test_a_condition_is_put_back_even_if_the_watch_has_not_shown_it_change():
    assert next_status(waiting_pod("no room"), NO_ROOM, NO_ROOM._replace(message="other")) == NO_ROOM


def test_a_queued_nomination_survives_a_newer_message():
    last = NO_ROOM._replace(message="other", nominated_node="a")
    assert next_status(waiting_pod("older"), NO_ROOM, last).nominated_node == "a"


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (Unreachable("reset"), True),
        (Unreachable("refused", sent=False), False),
        (ApiError(504, "Timeout", "request did not complete"), True),
        (ApiError(500, "InternalError", "etcdserver: request timed out"), True),
        (ApiError(500, "InternalError", 'failed calling webhook "x"'), False),
        (ApiError(429, "TooManyRequests", ""), False),
    ],
)
def test_a_binding_is_in_doubt_only_if_it_may_have_reached_storage(failure, expected):
    assert may_have_applied(failure) is expected


def test_a_note_is_capped_at_1024_bytes_between_characters():
    assert capped("x" * 1024) == "x" * 1024
    assert capped("x" * 1025) == "x" * 1020 + " ..."
    assert capped("x" + "é" * 600) == "x" + "é" * 509 + " ..."


def test_the_longest_pod_name_gives_a_valid_event_name():
    assert event_name("a" * 249 + "-bcd", 0xFF) == "a" * 249 + ".ff"


def test_a_proxys_error_page_becomes_one_line():
    error = api_error(b"<h1>Bad\nGateway</h1>", 502, "3")
    assert (error.status, error.message, error.retry_after) == (502, "<h1>Bad Gateway</h1>", 3)
