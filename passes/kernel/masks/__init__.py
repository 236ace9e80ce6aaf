"""Masks that follow from positions, and the work that they make needless."""
