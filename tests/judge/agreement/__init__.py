"""Plays the same scenes on the simulated cluster and on the real control plane: `make agreement`."""
