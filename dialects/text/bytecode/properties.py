"""The properties of MLIR's and torch-mlir's ops, which bytecode holds without their names.

A layout lists them as MLIR writes them, by the alphabet. `?` marks one that may be absent, and
`:N` the sizes of N groups of operands. After each `|` comes the layout of an older MLIR.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from fnmatch import fnmatchcase
from functools import cache

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Attribute, Operation

from torchsmelt.dialects.text.bytecode.encoding import ByteCursor, DamageError, FormatVersion
from torchsmelt.dialects.torch.ops import TorchOp

_SEGMENTS = "operandSegmentSizes"
_SLICE = "static_offsets static_sizes static_strides"
_FAST = "fastmath? roundingmode? | fastmath?"

_LAYOUTS = {
    "builtin": {"module": "sym_name? sym_visibility?"},
    "func": {
        "func": "arg_attrs? function_type no_inline? res_attrs? sym_name sym_visibility?"
        " | arg_attrs? function_type res_attrs? sym_name sym_visibility?",
        "call": "arg_attrs? callee no_inline? res_attrs? | callee no_inline? | callee",
        "call_indirect": "arg_attrs? res_attrs?",
        "constant": "value",
    },
    "affine": {"apply min max": "map"},
    "arith": {
        "constant": "value",
        "cmpf": "fastmath? predicate | predicate",
        "cmpi": "predicate",
        "addi muli shli subi trunci": "overflowFlags?",
        "div?i shr?i": "isExact?",
        "extui index_castui uitofp": "nonNeg?",
        "*f": _FAST,
    },
    "cf": {"assert": "msg", "cond_br": f"branch_weights? {_SEGMENTS}:3 | {_SEGMENTS}:3"}
    | {"switch": f"case_operand_segments case_values? {_SEGMENTS}:3"},
    "complex": {"constant": "value", "*": "fastmath?"},
    "linalg": {
        "generic": f"doc? indexing_maps iterator_types library_call? {_SEGMENTS}:2",
        "matmul batch_matmul": f"cast? indexing_maps? {_SEGMENTS}:2 | cast? {_SEGMENTS}:2"
        f" | {_SEGMENTS}:2",
        "*conv_* pooling_*": f"dilations? {_SEGMENTS}:2 strides?",
        "copy": f"cast? {_SEGMENTS}:2",
        "broadcast": "dimensions",
        "transpose": "permutation",
        "index": "dim",
        "*": f"{_SEGMENTS}:2",
    },
    "math": {"*": _FAST},
    "memref": {
        "alloc alloca": f"alignment? {_SEGMENTS}:2",
        "load": "alignment? invariant? nontemporal? | alignment? nontemporal? | nontemporal?",
        "store": "alignment? nontemporal? | nontemporal?",
        "global": "alignment? constant? initial_value? sym_name sym_visibility? type",
        "get_global": "name",
        "atomic_rmw": "kind",
        "collapse_shape": "reassociation",
        "expand_shape": "reassociation static_output_shape",
        "subview reinterpret_cast": f"{_SEGMENTS}:4 {_SLICE}",
    },
    "ml_program": {
        "global": "is_mutable? sym_name sym_visibility? type value?",
        "global_load global_store": "global",
    },
    "scf": {
        "for": "unsignedCmp?",
        "execute_region": "no_inline?",
        "index_switch": "cases",
        "parallel": f"{_SEGMENTS}:4",
    },
    "tensor": {
        "collapse_shape": "reassociation",
        "expand_shape": "reassociation static_output_shape",
        "concat": "dim",
        "extract_slice": f"{_SEGMENTS}:4 {_SLICE}",
        "insert_slice": f"{_SEGMENTS}:5 {_SLICE}",
        "pad": f"nofold? {_SEGMENTS}:3 static_high static_low",
    },
    "torch": {"hop_flex_attention": "enable_gqa? mask_mod_fn? score_mod_fn?"},
    "tm_tensor": {
        "attention": f"is_causal? {_SEGMENTS}:2 scale? | {_SEGMENTS}:2",
        "scan": f"dimension inclusive {_SEGMENTS}:2",
        "scatter": f"dimension_map {_SEGMENTS}:2 unique_indices?",
        "sort topk": f"dimension {_SEGMENTS}:2",
    },
}


@cache
def layouts_of(kind: type[Operation]) -> list[list[str]]:
    """The layouts that the op's properties may have, the newest first."""
    if issubclass(kind, TorchOp) and (structure := kind.structure):
        optional = structure.format.optional_properties
        return [[name + "?" * (name in optional) for name in sorted(structure.property_kinds)]]
    dialect, _, name = kind.name.partition(".")
    for patterns, layouts in _LAYOUTS.get(dialect, {}).items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return [layout.split() for layout in layouts.split("|")]
    return []


@cache
def property_names(kind: type[Operation]) -> frozenset[str]:
    """The attributes that are the op's properties, in a file that does not keep the two apart."""
    names = {_name(field) for layout in layouts_of(kind) for field in layout}
    if definition := getattr(kind, "get_irdl_definition", None):
        names.update(definition().properties)
    return frozenset(names)


def read_properties(
    kind: type[Operation], cursor: ByteCursor, version: int, attribute: Callable[[int], Attribute]
) -> dict[str, Attribute] | None:
    """None if the bytes fit no layout that we know."""
    for layout in layouts_of(kind):
        with suppress(DamageError):
            found = _read_layout(layout, copy(cursor), version)
            break
    else:
        return None
    return {
        name: attribute(entry) if isinstance(entry, int) else DenseArrayBase.from_list(i32, entry)
        for name, entry in found.items()
    }


def _name(field: str) -> str:
    return field.rstrip("?").partition(":")[0]


def _read_layout(layout: list[str], cursor: ByteCursor, version: int) -> dict[str, int | list[int]]:
    """For each property, its place in the table of attributes, or the sizes that it holds."""
    found: dict[str, int | list[int]] = {}
    is_packed = version >= FormatVersion.PACKED_SEGMENTS
    for field in sorted(layout, key=lambda field: is_packed and ":" in field):
        if is_packed and ":" in field:
            found[_name(field)] = _read_sizes(cursor, int(field.partition(":")[2]))
            continue
        index, is_present = cursor.flagged() if field.endswith("?") else (cursor.number(), True)
        if is_present:
            found[_name(field)] = index
        elif index:
            raise cursor.damage("expected an attribute")
    cursor.finish("the properties")
    return found


def _read_sizes(cursor: ByteCursor, length: int) -> list[int]:
    """Either all of them, or those that are not zero, each with its position in its low bits."""
    count, is_sparse = cursor.flagged()
    sizes = [0] * length
    bits = cursor.number() if is_sparse and count else 0
    for position, number in enumerate(cursor.repeat(cursor.number, count)):
        position = number % (1 << min(bits, 8)) if is_sparse else position
        if position >= length:
            raise cursor.damage("too many groups of operands")
        sizes[position] = number >> bits
    return sizes
