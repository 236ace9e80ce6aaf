"""Finding a module's functions and entry points, and editing their signatures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from xdsl.dialects import builtin
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation

from torchsmelt.dialects.core.convention import STATE, UPDATE
from torchsmelt.passes.general.builder import ops_in

Attributes = dict[str, Attribute]

_FUNCTION_USERS = ("func.call", "func.constant", "torch.method")


def functions_in(root: Operation) -> list[FuncOp]:
    """The functions whose body is one block that returns. `root` is a module or a function."""
    if isinstance(root, builtin.ModuleOp):
        return [function for op in root.ops for function in functions_in(op)]
    is_plain = isinstance(root, FuncOp) and len(root.body.blocks) == 1 and root.get_return_op()
    return [cast(FuncOp, root)] if is_plain else []


def entry_points(root: Operation) -> list[FuncOp]:
    """The functions that are called only from outside, so that their signatures may change."""
    public = [function for function in functions_in(root) if not is_private(function)]
    module = root.parent_op() or root if isinstance(root, FuncOp) else root
    users = [op for op in ops_in(module) if op.name in _FUNCTION_USERS]
    called = {name for op in users for name in symbols_named_by(op)}
    return [function for function in public if function.sym_name.data not in called]


def is_private(op: Operation) -> bool:
    return op.get_attr_or_prop("sym_visibility") == builtin.StringAttr("private")


def symbol_name(op: Operation) -> str | None:
    name = op.get_attr_or_prop("sym_name")
    return name.data if isinstance(name, builtin.StringAttr) else None


def symbols_named_by(op: Operation) -> Iterator[str]:
    pending = [*op.properties.values(), *op.attributes.values()]
    while pending:
        attribute = pending.pop()
        if type(attribute) is builtin.SymbolRefAttr:
            yield attribute.root_reference.data
        elif type(attribute) is builtin.ArrayAttr:
            pending += attribute.data
        elif type(attribute) is builtin.DictionaryAttr:
            pending += attribute.data.values()


def return_of(function: FuncOp) -> ReturnOp:
    return cast(ReturnOp, function.get_return_op())


def argument_attributes(function: FuncOp) -> list[Attributes]:
    return _unpacked(function.arg_attrs, len(function.function_type.inputs))


def result_attributes(function: FuncOp) -> list[Attributes]:
    return _unpacked(function.res_attrs, len(function.function_type.outputs))


def mutated_arguments(function: FuncOp) -> dict[int, int]:
    """For each result that updates an argument which the caller gave, that argument's number."""
    arguments = argument_attributes(function)
    return {
        position: number.value.data
        for position, marks in enumerate(result_attributes(function))
        if isinstance(number := marks.get(UPDATE), builtin.IntegerAttr)
        and STATE not in arguments[number.value.data]
    }


def update_signature(
    function: FuncOp,
    arguments: Sequence[Mapping[str, Attribute]] | None = None,
    results: Sequence[Mapping[str, Attribute]] | None = None,
) -> None:
    """Make the function's type follow its body, and set the attributes that are given."""
    inputs, outputs = function.body.block.arg_types, return_of(function).operand_types
    function.function_type = builtin.FunctionType.from_lists(inputs, outputs)
    for name, attributes in (("arg_attrs", arguments), ("res_attrs", results)):
        if attributes and any(attributes):
            function.properties[name] = builtin.ArrayAttr(
                [builtin.DictionaryAttr(each) for each in attributes]
            )
        elif attributes is not None:
            function.properties.pop(name, None)


def _unpacked(
    attributes: builtin.ArrayAttr[builtin.DictionaryAttr] | None, count: int
) -> list[Attributes]:
    given = [dict(each.data) for each in attributes or ()][:count]
    return given + [{} for _ in range(count - len(given))]
