"""Loop marks: serial, while, parallel, vector or unrolled."""

from dataclasses import dataclass

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from torchsmelt.dialects.core.scalars import COMBINERS


class _PlainMark:
    def __str__(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Serial(_PlainMark):
    """Iterations run in order."""


@dataclass(frozen=True)
class While(_PlainMark):
    """Iterations run in order, for as long as the first carried value is true."""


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
class Unrolled(_PlainMark):
    """A constant number of independent iterations side by side: loops inside run once for all."""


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
