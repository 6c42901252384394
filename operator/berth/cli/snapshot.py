"""`berth snapshot`."""

import sys
import time

from berth.cli import common
from berth.cli.output import Format, dump
from berth.model.values.text import timestamp


def snapshot(
    output: common.Output = Format.JSON,
    cluster: common.ClusterFiles = None,
    plugin_dir: common.PluginDirs = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
) -> None:
    """Print what scheduling reads of the cluster, for use with --cluster."""
    import msgspec

    from berth.cli.sources import Origin
    from berth.files.snapshot import snapshot_of
    from berth.model.api.kind import NOT_SERVED
    from berth.model.nodes.load import NODE_SAMPLES

    origin = Origin(cluster, kubeconfig, context, common.load_catalog(plugin_dir))
    taken = snapshot_of(origin.whole_world(), timestamp(time.time()))
    data = msgspec.json.encode(taken)
    if output is Format.YAML:
        dump(msgspec.json.decode(data), output)
    else:
        sys.stdout.buffer.write(data + b"\n")
    if (why := origin.world.missing.get(NODE_SAMPLES.key, NOT_SERVED)) != NOT_SERVED:
        origin.world.note(f"the nodes' measured load: {why}")
    origin.say_what_was_left_out()
