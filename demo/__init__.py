"""`make demo`: Berth on a local control plane, seen through kubectl."""
