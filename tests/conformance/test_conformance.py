"""A short run of the differential test. `make conformance` is the long one."""

import json
from dataclasses import replace

import pytest

from berth.plugins.nodes import image_locality
from tests.conformance.coverage import BASICS
from tests.conformance.run import Recording, judge, record
from tests.conformance.setups import Setup, varied
from tests.support.command import berth_command


@pytest.fixture(scope="module")
def recordings() -> list[Recording]:
    # Four seeds in a row have the default profile and each of the three strategies.
    return list(record(range(4, 8), pods=100))


def test_berth_decides_as_kube_scheduler_does(recordings):
    tally = judge(recordings)
    assert not tally.failures, "\n".join(map(str, tally.failures))
    assert tally.decisions == 400
    assert (tally.missing(BASICS), tally.overused()) == ([], [])


def test_changing_one_plugins_weight_makes_the_comparison_fail(recordings):
    class ImageLocality(image_locality.ImageLocality):
        weight = 2

    def heavier(seed: int) -> Setup:
        setup = varied(seed)
        return replace(setup, plugins=lambda: [*setup.plugins(), ImageLocality()])

    first = recordings[0]
    failures = judge([replace(first, cases=first.cases[:15])], heavier).failures
    assert any("ImageLocality scores" in str(failure) for failure in failures)
    assert f"--seed {first.seed} " in str(failures[0])


def test_an_imported_configuration_decides_as_the_original_does():
    [profile] = varied(5).configuration["profiles"]
    plugins = {
        "multiPoint": {"enabled": [{"name": "TaintToleration"}, {"name": "InterPodAffinity", "weight": 5}]},
        "score": {
            "enabled": [{"name": "NodeResourcesFit", "weight": 7}],
            "disabled": [{"name": "ImageLocality"}],
        },
    }
    configuration = {"profiles": [profile | {"plugins": plugins}]}
    original = json.dumps({"kind": "KubeSchedulerConfiguration", **configuration}).encode()
    policies = berth_command("policy", "import", "-", "-o", "json", stdin=original).json["items"]
    setup = Setup(configuration, manifests=policies)
    recordings = list(record([5], pods=60, setup=lambda _: setup))
    tally = judge(recordings, lambda _: setup)
    assert (tally.decisions, [str(failure) for failure in tally.failures]) == (60, [])
    assert judge(
        [replace(recordings[0], cases=recordings[0].cases[:15])], lambda _: Setup(configuration)
    ).failures
