"""The exceptions that calling a program can raise."""


class ArgumentError(TypeError, ValueError):
    """The arguments do not fit the program, in count, type, dtype or shape. Nothing was written."""


class RunError(RuntimeError):
    """The program failed on these values, or ran out of memory."""


class OutOfRangeError(RunError, IndexError):
    """An index tensor pointed outside its dimension. Nothing outside was touched."""
