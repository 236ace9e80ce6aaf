"""`Program.jitted`: calling a program from `@njit` code."""
