"""Passes that place buffers in memory."""
