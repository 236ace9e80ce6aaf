"""On-disk storage: the compile cache, saved programs and their sources."""
