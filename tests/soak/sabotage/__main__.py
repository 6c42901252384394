"""`python -m tests.soak.sabotage CHECK run ...` is `berth run ...`, with the fault that trips that check."""

import sys

from tests.soak.checker.checks import Check
from tests.soak.sabotage.table import SABOTAGES
from tests.support.seams import main

with SABOTAGES[Check[sys.argv.pop(1)]].fault():
    main()
