import pytest

from berth.testing import pod
from berth.testing.cluster import record
from tests.parts import container


def parsed(status=None, **spec):
    return record(pod("p", spec=spec, status=status))


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        pytest.param(
            {"containers": [container(cpu="1"), container("b", cpu="2")]}, 3000, id="containers add up"
        ),
        pytest.param(
            {"containers": [container(cpu="100m")], "initContainers": [container("i", cpu="6")]},
            6000,
            id="a larger init container sets the request",
        ),
        pytest.param(
            {"containers": [container(cpu="1")], "initContainers": [container("s", sidecar=True, cpu="2")]},
            3000,
            id="a sidecar runs beside the containers",
        ),
        pytest.param(
            {
                "containers": [container(cpu="1")],
                "initContainers": [
                    container("before", sidecar=True, cpu="1"),
                    container("i", cpu="5"),
                    container("after", sidecar=True, cpu="2"),
                ],
            },
            6000,
            id="an init container runs beside only the sidecars before it",
        ),
        pytest.param(
            {
                "containers": [container(cpu="1")],
                "resources": {"requests": {"cpu": "4"}},
                "overhead": {"cpu": "250m"},
            },
            4250,
            id="a pod-level request replaces the containers' and the overhead is added",
        ),
        pytest.param(
            {"containers": [container(cpu="400u"), container("b", cpu="400u")]}, 1, id="rounding happens once"
        ),
    ],
)
def test_a_pods_request(spec, millicores):
    assert parsed(**spec).requests["cpu"] == millicores


@pytest.mark.parametrize(
    ("asked", "conditions", "held"),
    [("1", [], 3000), ("8", [], 8000), ("8", [{"type": "PodResizePending", "reason": "Infeasible"}], 3000)],
)
def test_a_resizing_pod_holds_the_most_it_may_use(asked, conditions, held):
    running = {"name": "main", "resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "3"}}
    resizing = parsed(
        {"containerStatuses": [running], "conditions": conditions}, containers=[container(cpu=asked)]
    )
    assert resizing.held == {"cpu": held}


def test_scoring_defaults_apply_to_absent_requests_but_not_to_zero():
    load = parsed(containers=[container(cpu="0"), container("b")]).load
    assert load.held == {"cpu": 0}
    assert load.scored == {"cpu": 100, "memory": 400 * 2**20}


def test_pods_of_one_workload_share_one_parsed_spec():
    def replica(name, node):
        return record(
            pod(name, cpu=1, on=node, spec={"volumes": [{"name": f"token-{name}", "projected": {}}]})
        )

    assert replica("a", "n1").spec is replica("b", "n2").spec
