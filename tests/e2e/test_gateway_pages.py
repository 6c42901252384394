"""A gateway before the API server may answer any request with a page of its own. None stops the operator."""

from math import inf

import pytest

from berth.testing import node, pod, policy
from tests.support.parts import drain, owned
from tests.support.proxy import Page

JSON = {"Content-Type": "application/json"}
PAGES = {
    "a plain 429": Page(429, b"Too many requests", {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}),
    "a binary 401": Page(401, b"\x8b\xff", {"Content-Type": "text/plain"}),
    "a sign-in page": Page(200, b"<html>Sign in</html>\n", {"Content-Type": "text/html"}),
    "another encoding": Page(200, b'{"metadata": {"name": "caf\xe9"}, "items": []}', JSON),
    "endless nesting": Page(502, b'{"a":' * 100_000, JSON),
}


def first_of_its_kind(seen):
    def is_first(request):
        kind = request.method, request.path, request.is_watch
        is_new = kind not in seen
        seen.add(kind)
        return is_new

    return is_first


@pytest.mark.parametrize("page", PAGES)
def test_a_page_in_place_of_each_kind_of_reply_only_delays_the_work(cluster, berth, proxy, page):
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig), leader_elect=True)
    cluster.wait_for(lambda: proxy.is_watching("schedulingpolicies") and proxy.is_watching("pods"))
    answered = set()
    proxy.inject(PAGES[page], first_of_its_kind(answered), times=inf)
    # This makes kopf list its policies again, and Berth's informers catch up.
    proxy.cut_watches("policies", b"<html>\n")
    proxy.end_watches()
    cluster.add(node("a"), node("old", taints=["maintenance:NoSchedule"]), policy("p"), drain())
    cluster.add(pod("web"), owned(pod("drained", on="old")))
    assert cluster.wait_bound("web") == "a"
    cluster.wait_gone("Pod", "drained")
    cluster.wait_policy("p")
    cluster.wait_for(lambda: proxy.is_watching("schedulingpolicies"))
    cluster.wait_for(lambda: any(method == "PUT" and "leases" in path for method, path, _ in answered))
    assert operator.stop() == 0
