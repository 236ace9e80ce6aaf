"""The table of ops without a PyTorch schema: constants, containers, control flow and objects.

`dialects/syntax.py` explains the format strings. Signatures are written like PyTorch's, with
`ValueTensor` and `MutableTensor` where only one kind of tensor will do.
"""

from dataclasses import dataclass

from torchsmelt.dialects.core.caching import lazy
from torchsmelt.dialects.syntax import PropertyKind, Syntax
from torchsmelt.dialects.torch.syntax import torch_syntax

DEFAULT_SYNTAX = "{ operands}{attributes} :{ types}{ -> results}"
_YIELD = "{attributes}{ operands}{ : types}"
_CAST = " {operand}{attributes} : {type} to {results}"
_LITERAL = "({value=literal}){attributes} : {results}"
_CALL = "({operands}){attributes} : {types}"


@dataclass(frozen=True)
class Structure:
    """The signature, text format and regions of one such op."""

    signature: str
    syntax: str | None = DEFAULT_SYNTAX
    """None if the op has only the generic form."""
    terminators: tuple[str, ...] = ()
    """The op that ends each region."""
    parent: str | None = None
    properties: str = ""
    """Those, written "{name=kind}", that the syntax does not show."""
    has_effects: bool = False
    """Whether the op matters even if its results are unused. One with no results always does."""

    @lazy
    def format(self) -> Syntax:
        return torch_syntax(self.syntax or "")

    @lazy
    def property_kinds(self) -> dict[str, PropertyKind]:
        return self.format.properties | torch_syntax(self.properties).properties


def _calculation(kind: str) -> dict[str, Structure]:
    name = f"{kind}.calculate"
    syntax = f" {{region}} {kind}s {{region}}{{attributes}} : {{results}}"
    terminators = (f"{name}.yield", f"{name}.yield.{kind}s")
    end = Structure("(...) -> ()", _YIELD, parent=name)
    return {name: Structure("() -> ...", syntax, terminators)} | dict.fromkeys(terminators, end)


STRUCTURES = {
    # Constants
    "constant.bool": Structure("() -> bool", " {value=bool}{attributes}"),
    "constant.device": Structure("() -> Device", " {value=string}{attributes}"),
    "constant.float": Structure("() -> float", " {value=float}{attributes}"),
    "constant.int": Structure("() -> int", " {value=int}{attributes}"),
    "constant.none": Structure("() -> NoneType", "{attributes}"),
    "constant.number": Structure("() -> Scalar", None, properties="{value=number}"),
    "constant.str": Structure("() -> str", " {value=string}{attributes}"),
    "tensor.literal": Structure("() -> MutableTensor", _LITERAL),
    "vtensor.literal": Structure("() -> ValueTensor", _LITERAL),
    # Casts, and the passage between the two kinds of tensor
    "copy.to_tensor": Structure(
        "(ValueTensor x) -> MutableTensor", " {value}{attributes} : {results}"
    ),
    "copy.to_vtensor": Structure(
        "(MutableTensor x) -> ValueTensor", " {value}{attributes} : {results}"
    ),
    "derefine": Structure("(Any x) -> Any", _CAST),
    "overwrite.tensor.contents": Structure(
        "(ValueTensor value, MutableTensor overwritten) -> ()",
        " {operand} overwrites {operand}{attributes} : {type}, {type}",
    ),
    "tensor_static_info_cast": Structure("(Tensor x) -> Tensor", _CAST),
    # Containers
    "prim.DictConstruct": Structure(
        "(...) -> Dict",
        " keys({first_half}{ : types}) values({operands}{ : types}){attributes} -> {results}",
    ),
    "prim.ListConstruct": Structure("(...) -> Any[]", " {operands}{attributes} : {signature}"),
    "prim.ListUnpack": Structure("(Any[] list) -> ..."),
    "prim.TupleConstruct": Structure(
        "(...) -> Tuple", " {operands}{attributes} : {types} -> {results}"
    ),
    # Control flow
    "prim.If": Structure(
        "(bool condition) -> ...",
        " {value} -> ({results}) {region} else {region}{attributes}",
        ("prim.If.yield", "prim.If.yield"),
    ),
    "prim.If.yield": Structure("(...) -> ()", _YIELD, parent="prim.If"),
    "prim.Loop": Structure(
        "(int trip_count, bool condition, ...) -> ...",
        " {operand}, {operand}, init({operands}) {region}{attributes} : {signature}",
        ("prim.Loop.condition",),
    ),
    "prim.Loop.condition": Structure(
        "(bool condition, ...) -> ()",
        " {value}, iter({operands}{ : types}){attributes}",
        parent="prim.Loop",
    ),
    "prim.Uninitialized": Structure("() -> Any", "{attributes} : {results}"),
    "runtime.assert": Structure("(bool condition) -> ()", " {value}, {message=string}{attributes}"),
    # Symbolic shapes
    "bind_symbolic_shape": Structure(
        "(ValueTensor x, ...) -> ()",
        " {operand}, [{values}], {shape_expressions=map}{attributes} : {type}",
    ),
    "symbolic_int": Structure(
        "() -> int",
        " {symbol_name=string} {{min_val = {min_val=int}, max_val = {max_val=int}}}{attributes}"
        " : {results}",
    ),
    # torch-mlir's reified type rules
    **_calculation("shape"),
    **_calculation("dtype"),
    "promote_dtypes": Structure(
        "(int?[] ranks, int[] dtypes) -> int", " {operand}, {operand}{attributes} : {signature}"
    ),
    # Ops that torch-mlir has no name for, or that take any number of operands
    "operator": Structure(
        "(...) -> ...",
        " {name=string}({operands}){attributes} : {signature} {regions}",
        has_effects=True,
    ),
    "operator_terminator": Structure(
        "(...) -> ()", "{ operands}{attributes} : {types}", parent="operator"
    ),
    "aten.format": Structure("(...) -> str", _CALL + " -> {results}"),
    "linear_params.create": Structure(
        "(Tensor weight, ...) -> LinearParams", "{ operands}{attributes} : {types}"
    ),
    "prim.Print": Structure("(...) -> ()", _CALL),
    "prim.tolist": Structure("(...) -> ...", _CALL + " -> {results}"),
    # Objects
    "attr": Structure(
        "() -> ()", "{ isPrivate=flag} {name=string} : {type=type}{attributes}", parent="class_type"
    ),
    "class_type": Structure(
        "() -> ()", " {sym_name=name} {body}{attributes}", ("class_type_terminator",)
    ),
    "class_type_terminator": Structure("() -> ()", "{attributes}", parent="class_type"),
    "method": Structure(
        "() -> ()",
        "{ isPrivate=flag} {name=string}, {function=symbol}{attributes}",
        parent="class_type",
    ),
    "nn_module": Structure(
        "() -> Module", " {body}{attributes} : {results}", ("nn_module_terminator",)
    ),
    "nn_module_terminator": Structure("() -> ()", "{attributes}", parent="nn_module"),
    "slot": Structure(
        "(Any value) -> ()", " {name=string}, {operand}{attributes} : {type}", parent="nn_module"
    ),
    "prim.CallMethod": Structure(
        "(Module receiver, ...) -> Any",
        " {operand}[{name=string}] ({operands}){attributes} : {type}, {signature}",
        has_effects=True,
    ),
    "prim.CreateObject": Structure("() -> Module", "{attributes} {results}"),
    "prim.Enter": Structure(
        "(Any manager) -> NoneType", " {operand}{attributes} : {type}", has_effects=True
    ),
    "prim.Exit": Structure("(Any manager) -> Any", has_effects=True),
    "prim.GetAttr": Structure(
        "(Module receiver) -> Any", " {operand}[{name=string}]{attributes} : {type} -> {results}"
    ),
    "prim.Load": Structure("() -> Any", " {name=string}{attributes} : {results}", has_effects=True),
    "prim.SetAttr": Structure(
        "(Module receiver, Any value) -> ()",
        " {operand}[{name=string}] = {operand}{attributes} : {type}, {type}",
    ),
    "prim.Store": Structure("(Any value) -> ()", " {name=string}, {operand}{attributes} : {type}"),
    # Global slots
    "global_slot": Structure(
        "() -> ()", "{ sym_visibility=string} {sym_name=name}{attributes} : {typeBound=type}"
    ),
    "global_slot.get": Structure(
        "() -> Any", " {slot=symbol}{attributes} : {results}", has_effects=True
    ),
    "global_slot.init": Structure(
        "(Any value) -> ()", " {operand}{attributes} : {type}", parent="global_slot"
    ),
    "global_slot.module_initializer": Structure(
        "() -> ()", " {region}{attributes}", ("initialize.global_slots",)
    ),
    "global_slot.set": Structure(
        "(Any value) -> ()", " {slot=symbol} = {operand}{attributes} : {type}"
    ),
    "initialize.global_slots": Structure(
        "(...) -> ()",
        "{attributes} [{slots}]",
        parent="global_slot.module_initializer",
        properties="{slotSymNames=symbols}",
    ),
}
