"""Calling, caching and saving compiled programs."""
