"""Limits on the size of a program. Each lies far above real use; past it, we refuse at once."""

MAX_NESTING = 64
"""Regions within regions, and likewise types, attributes, locations and size expressions."""

MAX_RANK = 64
"""Dimensions of one tensor."""

MAX_OPS = 2_000_000
"""Ops in one module."""

MAX_BLOCKS = 256
"""Blocks in one region. Only a function of one block can be compiled."""

MAX_LITERAL_ELEMENTS = 2**56
"""Elements of one literal. A splat stores only one of them."""

MAX_BUFFER_BYTES = 2**38
"""Bytes of one buffer, or of the arena that holds a call's intermediates."""

MAX_CACHE_BYTES = 2**32
"""Bytes in a cache folder. Past it, the programs that were used least recently are dropped."""

MAX_INLINED_OPS = 500_000
"""Ops that inlining may add to a module."""

MAX_UNROLLED_OPS = 50_000
"""Ops that one run of loop unrolling may add to a module."""

MAX_REWRITE_DEPTH = 1000
"""Rewrites in a row, each of an op that the one before it made."""

MAX_THREADS = 1024
"""Threads of one call."""

MAX_ALIAS_GROWTH = 2**22
"""Characters that expanding a text's aliases would add, beyond `MAX_NESTING` times its length."""

MAX_TRACE_STEPS = 100_000
"""Primitives into which one op decomposes, and elements of a list that one op makes."""

MAX_FOLDED_ELEMENTS = 4096
"""Elements of a list that is built up at compile time, by `append` and the like."""

MAX_SIZE_LENGTH = 2000
"""Characters in the expression of a size. An integer past it is simply computed at run time."""

MAX_COPIES = 1024
"""Copies of one op that the vector and unrolled loops around it may ask for."""
