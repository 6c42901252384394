"""`berth snapshot`."""

import sys
import time

from berth.cli import common
from berth.cli.output import Format, dump
from berth.model.text import timestamp


def snapshot(
    output: common.Output = Format.JSON,
    cluster: common.ClusterFiles = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
) -> None:
    """Print what scheduling reads of the cluster, for use with --cluster."""
    import msgspec

    from berth.cli.sources import Origin
    from berth.files.snapshot import snapshot_of

    origin = Origin(cluster, kubeconfig, context)
    taken = snapshot_of(origin.whole_world(), timestamp(time.time()))
    data = msgspec.json.encode(taken)
    if output is Format.YAML:
        dump(msgspec.json.decode(data), output)
    else:
        sys.stdout.buffer.write(data + b"\n")
    origin.say_what_was_left_out()
