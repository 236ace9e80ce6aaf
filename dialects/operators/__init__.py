"""One Python function for each op, in files named by subject. See `semantics.composite`."""
