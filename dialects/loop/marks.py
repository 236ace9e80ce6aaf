"""How the iterations of a loop run."""

from dataclasses import dataclass

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from torchsmelt.dialects.core.scalars import COMBINERS


@dataclass(frozen=True)
class Serial:
    """Iterations run in order."""

    def __str__(self) -> str:
        return "serial"


@dataclass(frozen=True)
class While:
    """Iterations run in order, for as long as the first carried value is true."""

    def __str__(self) -> str:
        return "while"


@dataclass(frozen=True)
class Parallel:
    """Independent iterations for up to `workers` threads, whose number is the symbol `worker`."""

    workers: int
    worker: str

    def __str__(self) -> str:
        return f"parallel {self.workers} as {self.worker}"


@dataclass(frozen=True)
class Vector:
    """Iterations run `lanes * copies` at a time, in `copies` registers, and the tail is masked.

    Loops inside it run once for all lanes. If it carries a value, each lane carries its own from
    the initial one, and `combiner` joins the lanes at the end.
    """

    lanes: int
    copies: int = 1
    combiner: str | None = None

    def __str__(self) -> str:
        combine = f" combine {self.combiner}" if self.combiner else ""
        return f"vector {self.lanes} by {self.copies}{combine}"


@dataclass(frozen=True)
class Unrolled:
    """A constant number of independent iterations side by side: loops inside run once for all."""

    def __str__(self) -> str:
        return "unrolled"


Mark = Serial | While | Parallel | Vector | Unrolled
_PLAIN_MARKS: dict[str, Mark] = {str(mark): mark for mark in (Serial(), While(), Unrolled())}


def parse_mark(parser: AttrParser) -> Mark:
    if parser.parse_optional_keyword("parallel"):
        workers = parser.parse_integer()
        parser.parse_keyword("as")
        return Parallel(workers, parser.parse_identifier())
    if parser.parse_optional_keyword("vector"):
        lanes = parser.parse_integer()
        copies = parser.parse_integer() if parser.parse_optional_keyword("by") else 1
        combines = parser.parse_optional_keyword("combine")
        return Vector(lanes, copies, parser.parse_keyword_in(COMBINERS) if combines else None)
    return _PLAIN_MARKS[parser.parse_optional_keyword_in(_PLAIN_MARKS) or "serial"]


@irdl_attr_definition
class MarkAttr(Data[Mark]):
    name = "loop.mark"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Mark:
        with parser.in_angle_brackets():
            return parse_mark(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")
