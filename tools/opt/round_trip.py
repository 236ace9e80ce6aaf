"""`--verify-roundtrip`: a module must read back the same from each form that we write."""

from collections.abc import Callable
from io import BytesIO
from itertools import zip_longest

from xdsl.dialects.builtin import ModuleOp

from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.text import parse_contents, to_text, write_bytecode, write_text


def verify_round_trip(module: ModuleOp, allow_unregistered: bool) -> None:
    writers: dict[str, Callable[[BytesIO], None]] = {
        "text": lambda stream: write_text(module, stream),
        "generic text": lambda stream: write_text(module, stream, generic=True),
        "bytecode": lambda stream: write_bytecode(module, stream),
    }
    expected = to_text(module, generic=True)
    for form, write in writers.items():
        write(stream := BytesIO())
        message = f"the module does not read back from its {form}"
        try:
            copy = parse_contents(stream.getvalue(), f"<{form}>", None, allow_unregistered)
        except CompileError as error:
            raise CompileError(Diagnostic(message, module.location, error.diagnostics)) from None
        lines = expected.splitlines(), to_text(copy, generic=True).splitlines()
        for before, after in zip_longest(*lines, fillvalue=""):
            if before != after:
                notes = [f"before: {before.strip():.300}", f"after:  {after.strip():.300}"]
                raise CompileError(Diagnostic(message, module.location, notes))
