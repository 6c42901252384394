"""What every feature is built on: time, what-ifs, lasting changes and removals."""
