"""Berth and the real kube-scheduler, in turn, drain the same backlog on fresh control planes."""
