"""Code generators for the planned loop IR."""
