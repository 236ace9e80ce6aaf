"""The interface through which a `Program` runs the code of any back end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torchsmelt.dialects.core.arrays import Array
from torchsmelt.runtime.errors import OutOfRangeError, RunError
from torchsmelt.runtime.executable import Executable, Failure
from torchsmelt.runtime.layout import ConcreteShape, Layout, explained
from torchsmelt.runtime.state import Instance

_REMEMBERED_LAYOUTS = 1024


class Runner(ABC):
    """Loaded code. All the instances of a program, and all threads, share one runner."""

    failures: Sequence[Failure]
    """An error code is one more than a position here."""

    takes_tensors = False
    """Whether a dense torch tensor may stand for an array among the arguments of `run`."""

    shared_arenas: list[Array] | None = None
    """Idle arenas that it may share with runners whose calls take turns with its own."""

    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self.signature = executable.code.signature
        self.latest_layout: Layout | None = None
        self._layouts: dict[tuple[ConcreteShape, ...], Layout] = {}

    @abstractmethod
    def run(
        self,
        arrays: Sequence[Array],
        instance: Instance,
        timers: Array | None = None,
        wants_tensors: bool = False,
    ) -> list[Any]:
        """Call the function. The results are arrays, with None for each that is an argument.

        Args:
            arrays: The caller's arguments: dense in their parameters' orders, aligned and of the
                right dtypes. It is for `layout` to check their shapes.
            instance: The state and the random generator.
            timers: For each launch, the nanoseconds and the count of calls to add to.
            wants_tensors: The results will become torch tensors, so they may be made as such.
        """

    def native(self, instance: Instance) -> Any:
        """For `Program.jitted`: the planned function, as `@njit` `f(slots, symbols, status)`.

        All three are int64 arrays: the address of each argument of the planned function, the
        symbols' values in the order of their names, and room for an error's code and value. It
        returns a tuple of the results that are on the heap, or after an error stand-ins for them.
        """
        raise NotImplementedError("this back end cannot be called from @njit code")

    def layout(self, shapes: Sequence[ConcreteShape]) -> Layout:
        """The symbols' values and the buffers' sizes. Wrong shapes are an `ArgumentError`."""
        if (layout := self._layouts.get(key := tuple(shapes))) is None:
            if len(self._layouts) >= _REMEMBERED_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[key] = Layout.of(self.signature, shapes)
        self.latest_layout = layout
        return layout

    def error(self, failure: Failure, value: int, layout: Layout) -> RunError:
        message = failure.message + (f" (the index is {value})" if failure.is_index else "")
        message = explained(message, self.signature, layout.values, failure.symbols)
        return (OutOfRangeError if failure.is_index else RunError)(message)
