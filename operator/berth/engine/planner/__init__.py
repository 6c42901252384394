"""Decides who gives way when a job does not simply fit.

request     the job that waits, be it a pod or a gang
layouts     finds a node for each of its members
search      finds the best node to clear for a member that has none
ways        the ways to clear one: preempt, reclaim, move, or wait
planner     tries the ways in turn, and gives a plan
carrying_out    turns a plan into reservations and removals
wakeups     says when it is worth planning again
"""
