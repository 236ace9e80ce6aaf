"""Text to IR: tokens, then types and attributes, then ops and modules."""
