"""A few of the scenes that `make agreement` plays on both the simulated cluster and the real one."""

from itertools import islice

import pytest

from tests.judge.agreement import comparison
from tests.judge.agreement.comparison import Outcome, compare, control_plane
from tests.judge.agreement.forecast import trials


@pytest.fixture(scope="module")
def real():
    with control_plane() as sandbox_and_janitor:
        yield sandbox_and_janitor


@pytest.fixture(scope="module")
def quick_trials():
    return list(islice(trials(first_seed=0, most_seconds=5), 4))


@pytest.mark.parametrize("number", range(4))
def test_the_real_cluster_does_as_the_simulated_one(real, quick_trials, number):
    result = compare(quick_trials[number], *real)
    assert result.outcome is not Outcome.DISAGREE, result.details


def test_a_real_cluster_whose_berth_removes_no_pods_disagrees(real, quick_trials, monkeypatch):
    monkeypatch.setattr(comparison, "_SLACK_SECONDS", 3)
    flags = "--no-preemption", "--no-eviction"
    assert compare(quick_trials[0], *real, *flags).outcome is Outcome.DISAGREE
