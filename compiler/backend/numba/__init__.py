"""The numba back end, which writes the loop IR as a readable Python module of @njit functions."""
