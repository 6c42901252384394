"""The worked example of docs/queues.md, row by row."""

import re
from collections import Counter
from pathlib import Path

import pytest

from tests.judge.history import Change, PodEvent
from tests.judge.player import play
from tests.judge.scenes import Node, Queue, Work

TEAMS = {"vision": 16, "speech": 8, "search": 8}
ROWS = [
    [
        Work("vision-12", "vision", gpus=12),
        Work("vision-8", "vision", gpus=8, at=10),
        Work("vision-1", "vision", pods=12, gpus=1, at=20),
    ],
    [Work("speech-8", "speech", gpus=8, at=100)],
    [Work("speech-1", "speech", pods=12, gpus=1, at=200)],
    [Work("search-8", "search", gpus=8, at=400)],
]


def gpus_in_the_end(works):
    scene = [Node("n", gpus=32), *(Queue(name, {"gpu": n}) for name, n in TEAMS.items()), *works]
    running = set()
    for event in play(scene):
        if isinstance(event, PodEvent) and event.change is Change.BOUND:
            running.add(event.name)
        elif isinstance(event, PodEvent) and event.change is Change.GONE:
            running.discard(event.name)
    used = Counter()
    for team, gpus, *_ in (name.split("-") for name in running):
        used[team] += int(gpus)
    return [used[team] for team in TEAMS]


@pytest.mark.parametrize("row", range(len(ROWS)))
def test_each_team_ends_with_the_gpus_that_the_manual_says(row):
    page = (Path(__file__).parents[2] / "docs/queues.md").read_text()
    written = re.findall(r"\| (\d+) \| (\d+) \| (\d+) \|", page)
    assert gpus_in_the_end([work for each in ROWS[: row + 1] for work in each]) == [*map(int, written[row])]
