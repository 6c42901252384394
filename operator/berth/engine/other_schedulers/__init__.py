"""Sharing nodes with other schedulers, each of which learns of the others' choices a moment late.

Berth has two ways to keep from giving out the same room as another scheduler:

- It gives way. While a pending pod of the other scheduler could be taking the room, Berth's pod waits.
- It shows kube-scheduler the room that it keeps, as a placeholder pod that is nominated to the node.

Both schedulers see all pods' changes in one order. So a pod that comes after a placeholder is placed with the
placeholder in view, and Berth need only wait for the pods that could have taken the room before that.
"""
