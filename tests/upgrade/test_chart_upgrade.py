"""`helm upgrade` from the last release's chart, and `helm rollback` to it."""

import pytest

from tests.support.installation import NAMESPACE, new_installation
from tests.support.release import unpack_release
from tests.support.webhook import certificate_of


@pytest.fixture
def installation(tmp_path):
    with new_installation(tmp_path) as fresh:
        yield fresh


def test_neither_deletes_a_policy_that_the_release_made(installation, tmp_path):
    unpack_release(tmp_path)
    released, webhook = tmp_path / "charts/berth", "--set=webhook.enabled=true"
    cluster = installation.cluster
    installation.deploy(webhook, chart=released, first=True, unlisted=True)
    installation.deploy(webhook, chart=released, first=True, second=True, dropped=True)
    certificate_of(cluster, NAMESPACE)
    old_uids, old_webhooks = (
        installation.uids(),
        cluster.get("MutatingWebhookConfiguration", "berth")["webhooks"],
    )

    installation.deploy(webhook, first=False, second=False, added=False)
    kept = {"unlisted": True, "dropped": True}
    assert installation.dry_runs() == kept | {"first": False, "second": False, "added": False}
    certificate_of(cluster, NAMESPACE)
    webhooks = cluster.get("MutatingWebhookConfiguration", "berth")["webhooks"]
    assert {each["clientConfig"]["caBundle"] for each in webhooks} == {
        old_webhooks[0]["clientConfig"]["caBundle"]
    }

    installation.helm("rollback")
    assert installation.dry_runs() == kept | {"first": True, "second": True}
    assert cluster.get("MutatingWebhookConfiguration", "berth")["webhooks"] == old_webhooks

    # The release's first revision has no policy in its manifest, so Helm would delete any that is not kept.
    installation.deploy(webhook, first=False, second=False)
    installation.helm("rollback", "1")
    assert installation.uids() == old_uids
