"""What every back end needs for `loop.call`: the body, and Python that adapts it to the op."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import SSAValue

from torchsmelt.backend.libraries import linked_body
from torchsmelt.dialects.core.dtypes import DType
from torchsmelt.dialects.core.scalar_types import dtype_of
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic
from torchsmelt.dialects.kernel.algorithms import Algorithm, arranged, fills_results
from torchsmelt.dialects.kernel.extras import LIBRARY_BODIES, MissingExtra
from torchsmelt.dialects.kernel.ordering import BUILT_IN
from torchsmelt.dialects.loop import LoopCallOp
from torchsmelt.dialects.memory import BufferType, buffer_type

_RESULT = """\
    r{n} = np.asarray(r{n})
    {prepare}
    flat{n} = y{n}.reshape(y{n}.size)
    for i, value{n} in enumerate(r{n}.flat):
        flat{n}[i] = value{n}
"""
_CHECK = """if r{n}.shape != y{n}.shape:
        raise ValueError("result {n} has the shape", r{n}.shape, "but should have", y{n}.shape)"""


class Passed(NamedTuple):
    """The type of an array, or with no rank of a number."""

    dtype: DType
    rank: int | None

    @classmethod
    def of(cls, value: SSAValue) -> Self:
        if isinstance(value.type, BufferType):
            return cls(buffer_type(value).dtype, len(buffer_type(value).shape))
        return cls(dtype_of(value.type) or DType.int64, None)


class CallSignature(NamedTuple):
    """All of a `loop.call` on which the code that runs its body depends."""

    pattern: str
    inputs: tuple[Passed, ...]
    results: tuple[Passed, ...]
    allocates: bool
    """Whether the body decides the results' sizes, so that there are no buffers to fill."""
    by_rows: bool


class CallSite(NamedTuple):
    """A `loop.call` as plain data. The body is found only when the program is loaded."""

    callee: str
    plugin: str
    location: LocationAttr
    signature: CallSignature
    source: str
    """The op that the user wrote."""

    @classmethod
    def of(cls, op: LoopCallOp) -> Self:
        inputs, results = (tuple(map(Passed.of, x)) for x in (op.inputs, op.outputs or op.results))
        pattern, by_rows = op.text("arguments"), op.workers > 1
        signature = CallSignature(pattern, inputs, results, bool(op.results), by_rows)
        return cls(op.callee, op.text("plugin"), op.location, signature, op.sources)

    def refusal(self, message: str, *notes: str) -> CompileError:
        return CompileError(Diagnostic(f"{self.callee}: {message}", self.location, notes))

    def body(self, plugged_in: Mapping[str, Algorithm]) -> Algorithm:
        if found := plugged_in.get(self.callee) or BUILT_IN.get(self.callee):
            return found
        if self.callee in LIBRARY_BODIES:
            try:
                return linked_body(self.callee)
            except MissingExtra as error:
                raise self._replace(callee=self.source or self.callee).refusal(str(error)) from None
        where = f", which was in {self.plugin}" if self.plugin else ""
        raise self.refusal(
            f"the program needs the plug-in that defines this kernel{where}",
            "give it to compile or load as plugins=[...], or to smelt-run with --load-plugin",
        )

    def fills(self, body: Algorithm) -> bool:
        pattern, inputs, results, allocates, _ = self.signature
        try:
            fills = fills_results(body, len(arranged(pattern, inputs)), len(results))
        except TypeError as error:
            raise self.refusal(str(error)) from None
        if fills and allocates:
            raise self.refusal("its body must return the results, whose sizes depend on the data")
        return fills

    def adapter(self, name: str, body_name: str, body: Algorithm) -> str:
        """The source of a function that calls the body, and needs only `np`.

        It takes the inputs and then the arrays to fill, or else returns a tuple of dense arrays.
        """
        pattern, inputs, results, allocates, _ = self.signature
        xs = [_Unquoted(f"x{n}") for n in range(len(inputs))]
        rs, ys = ([f"{letter}{n}" for n in range(len(results))] for letter in "ry")
        arguments = list(map(repr, arranged(pattern, xs)))
        text = f"def {name}({', '.join(xs if allocates else [*xs, *ys])}):\n"
        if self.fills(body):
            return f"{text}    {body_name}({', '.join([*arguments, *ys])})\n"
        text += f"    {', '.join(rs)} = {body_name}({', '.join(arguments)})\n"
        for n, result in enumerate(results):
            made = f"y{n} = np.empty(r{n}.shape, np.{result.dtype.name.replace('bool', 'bool_')})"
            text += _RESULT.format(n=n, prepare=made if allocates else _CHECK.format(n=n))
        return f"{text}    return ({', '.join(ys)},)\n" if allocates else text


class _Unquoted(str):
    """Has no quotes in the `repr` of a tuple."""

    def __repr__(self) -> str:
        return str(self)
