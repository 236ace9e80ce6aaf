"""What every level of the IR shares: dtypes, scalar functions, sizes, limits and the target."""
