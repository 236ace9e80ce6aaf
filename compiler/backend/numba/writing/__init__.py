"""Writing the text of the Python module."""
