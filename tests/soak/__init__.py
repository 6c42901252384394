"""Churns pods through two replicas under random faults and kills, and checks what the API server saw."""
