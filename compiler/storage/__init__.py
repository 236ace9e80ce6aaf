"""What outlives a process: the cache, saved programs and the sources that they are made from."""
