"""Each kind of write, and the writer that runs them in order of urgency."""
