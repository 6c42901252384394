"""Plain values that every kind of object is built from: quantities, selectors, times and text."""
