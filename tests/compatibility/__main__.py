"""`make record-release`: runs the commit that `RELEASE` names, and records its surface and its fixtures."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.compatibility.changed_defaults import listed_changes, with_new_defaults
from tests.compatibility.fixtures import RELEASES, write_fixtures
from tests.compatibility.narrowing import losses
from tests.compatibility.stage import TREE
from tests.compatibility.surface import RECORD, observe, read_record, write_record
from tests.support.release import RELEASE, unpack_release


def main() -> int:
    with TemporaryDirectory() as scratch:
        if sys.argv[1:] == [str(TREE)]:
            return _record(Path(scratch))
        # Again, in a process where `berth` is the release.
        env = os.environ | unpack_release(Path(scratch))
        assert not sys.argv[1:], f"berth was imported from {TREE}, and not from the release"
        return subprocess.run([sys.executable, "-m", "tests.compatibility", scratch], env=env).returncode


def _record(scratch: Path) -> int:
    earlier, promised = read_record() if RECORD.exists() else ("", {})
    surface = observe(scratch, promised).surface
    if earlier != RELEASE and (lost := losses(with_new_defaults(promised, listed_changes()), surface)):
        print(f"{RELEASE} breaks the promises of {earlier}:", *lost, sep="\n  ", file=sys.stderr)
        return 1
    write_record(RELEASE, surface)
    if not (RELEASES / RELEASE).exists():
        write_fixtures(scratch / RELEASE)
        shutil.copytree(scratch / RELEASE, RELEASES / RELEASE)
    print(f"Recorded {sum(map(len, surface.values()))} entries of {RELEASE} in {RECORD}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
