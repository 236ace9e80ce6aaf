"""The calling convention: the marks on a function that say how it is called.

Front ends and passes write the marks. `backend.description` reads them into a `Signature`, which is
all that the runtime knows of the function.

Once its memory is planned, a function takes dense row-major buffers, in this order:

1. The caller's arguments.
2. The state, marked `STATE`.
3. Storage that the runtime provides, marked `RESULT`, `ARENA` or `LIVE`.

The symbols in their sizes follow from the shapes of the caller's arguments, and the `loop.check`s
that the function starts with are conditions on those. Each result is an argument (`ALIAS`), lies in
`RESULT` storage, or, if its size depends on data, is allocated by the function for the caller.
"""

NESTING = "smelt.nesting"
"""On a function: the containers in which its Python caller holds the arguments and results."""

ALIAS = "smelt.alias"
"""On a result: the caller gets back the argument with this index."""

FRESH = "smelt.fresh"
"""On a result: it has memory of its own, although folding has made it an argument."""

UPDATE = "smelt.update"
"""On a trailing result: it is hidden, and is the new contents of the argument with this index."""

MUTATED = "smelt.mutated"
"""On an argument: the function writes to it. Below the torch dialect it replaces `UPDATE`."""

STATE = "smelt.state"
"""On a trailing argument: it is hidden, and lives from call to call. It holds the first value."""

STATE_NAME = "smelt.name"
"""On an argument: its name in `Program.state` and in messages."""

SCALAR = "smelt.scalar"
"""On an argument or a result: the caller sees a Python number."""

RESULT = "memory.result"
"""On an argument: the number of the result that it is the storage of."""

ARENA = "memory.arena"
"""On an argument: the storage of the intermediates."""

LIVE = "memory.live"
"""On a view of the arena, or an argument to be placed in it: its first and last step."""

PLANNED = (RESULT, ARENA, LIVE)
