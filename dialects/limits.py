"""How large a program may be. Each limit lies far above real use; past it, we refuse at once."""

MAX_NESTING = 64
"""Regions within regions, and likewise types, attributes, locations and size expressions."""

MAX_RANK = 64
"""Dimensions of one tensor."""

MAX_OPS = 2_000_000
"""Ops in one module."""

MAX_LITERAL_ELEMENTS = 2**56
"""Elements of one literal. A splat stores only one of them."""

MAX_BUFFER_BYTES = 2**38
"""Bytes of one buffer, or of the arena that holds a call's intermediates."""
