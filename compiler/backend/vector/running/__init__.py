"""What generated code needs around it: its frame, the thread pool, signals and its callers."""
