"""Plays seeded scenes on the simulated cluster, and judges them by the promises: `make judge`."""
