"""What the real Helm does to the chart's policies in an upgrade, a rollback and an uninstall."""

import pytest

from tests.support.helm import HelmFailed
from tests.support.installation import new_installation
from tests.support.parts import drain


@pytest.fixture
def installation(request, tmp_path):
    with new_installation(tmp_path, getattr(request, "param", "helm")) as fresh:
        yield fresh


def test_a_rollback_restores_the_policies_of_each_revision_even_the_first(installation):
    installation.deploy(drain=True, dropped=True)
    first = installation.uids()["drain"]
    installation.deploy(drain=False, added=False)
    assert installation.dry_runs() == {"drain": False, "added": False}

    installation.helm("rollback")
    assert installation.dry_runs() == {"drain": True, "dropped": True}
    installation.deploy(drain=False, added=False)
    assert installation.dry_runs() == {"drain": False, "added": False}

    # An administrator goes on with the dropped policy outside the chart.
    installation.cluster.create(drain("dropped"))
    installation.deploy(drain=True, later=False)
    installation.helm("rollback")
    assert installation.dry_runs() == {"drain": False, "added": False, "dropped": False}
    # It was never made anew, which would have lost its status.
    assert installation.uids()["drain"] == first

    installation.cluster.kubectl("delete", "crd", "queues.berth.dev")
    with pytest.raises(HelmFailed, match="an upgrade cannot add Queue q together with its CRD"):
        installation.deploy("--set=policies[0].kind=Queue,policies[0].name=q")

    installation.helm("uninstall")
    assert installation.dry_runs() == {"drain": False, "added": False, "dropped": False}


@pytest.mark.parametrize("installation", ["helm3"], indirect=True)
def test_helm_3_rolls_policies_back_too(installation):
    installation.deploy()
    installation.deploy(drain=True)
    installation.deploy(drain=False, added=False)
    installation.helm("rollback")
    assert installation.dry_runs() == {"drain": True}
    installation.helm("uninstall")
    assert installation.dry_runs() == {"drain": True}
