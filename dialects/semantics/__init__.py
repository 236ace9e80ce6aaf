"""What ops mean: primitives, and the tracing of other ops into them."""
