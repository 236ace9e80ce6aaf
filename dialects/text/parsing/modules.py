"""The part of the parser that reads ops, regions and whole modules."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError, VerifyException
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from torchsmelt.dialects import diagnostics
from torchsmelt.dialects.core.limits import MAX_BLOCKS, MAX_OPS
from torchsmelt.dialects.diagnostics import CompileError, Diagnostic, SourceName
from torchsmelt.dialects.text.functions import PARSERS
from torchsmelt.dialects.text.parsing.attributes import AttributeParser
from torchsmelt.dialects.text.parsing.lexer import SPACE, SUFFIX
from torchsmelt.dialects.text.source import start_of_last_dump
from torchsmelt.dialects.torch.literals.parsing import Blobs
from torchsmelt.dialects.torch.ops import TorchOp, build, op_names

_SHORT_NAMES = {
    **{name: f"func.{name}" for name in ("func", "return", "call", "call_indirect", "constant")},
    "builtin.func": "func.func",
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
}
_LINE = re.compile(
    rf"%({SUFFIX}) = (torch\.[^\n]{{0,4096}}+)\n{SPACE}(?=[%}}]|(?:torch\.|return\b))", re.ASCII
)
_VALUE = re.compile(rf"%({SUFFIX})", re.ASCII)


class _Template(NamedTuple):
    op: Operation
    operand_types: Sequence[Attribute]
    result_types: Sequence[Attribute]


class ModuleParser(AttributeParser):
    def __init__(
        self, ctx: Context, text: str, blobs: Blobs, filename: str, first_line: int
    ) -> None:
        super().__init__(ctx, text, blobs)
        name = SourceName(filename)
        name.text, name.first_line = text, first_line
        self._filename = StringAttr(name)
        self._counted, self._line, self._line_start = 0, first_line, 0
        self._op_count = 0
        self._scope: list[str] = []
        self._first_uses: dict[str, Span[str]] = {}
        self._templates: dict[tuple[str, ...], _Template] = {}

    def read_module(self) -> ModuleOp:
        try:
            return self._read_module()
        except ParseError as error:
            position, message = error.span.start, error.msg
        except (CompileError, MemoryError):
            raise
        except RecursionError:
            position, message = self.pos, "this is nested too deeply"
        except Exception as error:  # xDSL's dialects refuse bad text with errors of every class.
            position, message = self.pos, f"malformed text before this point: {error}"
        message = message[:1].lower() + message[1:].rstrip(".!")
        raise CompileError(Diagnostic(message, self.location_at(position)))

    def _read_module(self) -> ModuleOp:
        start = start_of_last_dump(self.text)
        self.read_resources(start)
        self._resume_from(start)
        ops = []
        while self.token.kind is not Kind.EOF:
            if self.token.kind in (Kind.HASH_IDENT, Kind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif self.token.kind is Kind.FILE_METADATA_BEGIN:
                self._parse_file_metadata_dictionary()
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an op"))
        self._require_all_defined()
        if len(ops) == 1 and isinstance(ops[0], ModuleOp):
            return ops[0]
        module = ModuleOp(ops)
        module.location = diagnostics.file_location(self._filename, 0, 0)
        return module

    def location_at(self, position: int) -> LocationAttr:
        """Cheap when positions rise, as they do from one op to the next."""
        if position < self._counted:
            self._line -= self.text.count("\n", position, self._counted)
            self._line_start = self.text.rfind("\n", 0, position) + 1
        elif newlines := self.text.count("\n", self._counted, position):
            self._line += newlines
            self._line_start = self.text.rfind("\n", 0, position) + 1
        self._counted = position
        return diagnostics.file_location(
            self._filename, self._line, position - self._line_start + 1
        )

    def parse_operation(self) -> Operation:
        """Most lines of a model repeat an earlier one but for the names: those copy its op."""
        self._op_count += 1
        if self._op_count > MAX_OPS:
            self.raise_error(f"a module may have {MAX_OPS} ops at most")
        line = _LINE.match(self.text, self.pos)
        if line is None or '"0x' in line[2]:
            return self._parse_new_operation()[0]
        body, has_location, _ = line[2].partition(" loc(")
        end = line.start(2) + len(body) + 1 if has_location else line.end()
        pieces = _VALUE.split(body)
        key, named = tuple(pieces[::2]), [self.ssa_values.get(name, ()) for name in pieces[1::2]]
        operands = tuple([values[0] for values in named if len(values) == 1])
        if len(operands) < len(named):
            return self._parse_new_operation()[0]
        operand_types = tuple([operand.type for operand in operands])
        if (template := self._templates.get(key)) and template.operand_types == operand_types:
            self._resume_from(end)
            op = template.op.create(
                operands=operands,
                result_types=template.result_types,
                properties=template.op.properties,
                attributes=template.op.attributes,
                location=self.parse_optional_location() or self.location_at(line.start(2)),
            )
            self._register_ssa_definition(line[1], op.results, line.start())
            return op
        op, reached = self._parse_new_operation()
        if reached == end and op._operands == operands and not op.regions:
            self._templates[key] = _Template(op, operand_types, op.result_types)
        return op

    def _parse_new_operation(self) -> tuple[Operation, int]:
        """The op, and the position of what follows it, be that its location."""
        start, names = self.pos, self._parse_op_result_list()
        position, is_generic = self.pos, self.token.kind is Kind.STRING_LIT
        location = self.location_at(position)
        name = self.expect(self.parse_optional_identifier_or_str_literal, "expected an op's name")
        kind = find_op_class(self.ctx, _SHORT_NAMES.get(name, name), location, is_generic)
        self._parser_state.dialect_stack.append(kind.dialect_name())
        if is_generic:
            op = self._parse_generic_operation(kind)
        else:
            op = PARSERS[kind.name](self) if kind.name in PARSERS else kind.parse(self)
        self._parser_state.dialect_stack.pop()
        if kind.name == "func.func" and not is_generic:
            self._require_all_defined()
        end, op.location = self.pos, self.parse_optional_location() or location
        op = in_torch_mlir_form(op)
        if names and (bound := sum(count for _, count in names)) != len(op.results):
            self.raise_error(f"{name} has {len(op.results)} results, but {bound} are named", start)
        first = 0
        for span, count in names:
            self._register_ssa_definition(span.text[1:], op.results[first : first + count], span)
            first += count
        return op, end

    def _parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        operands, successors = self.parse_op_args_list(), self.parse_optional_successors() or ()
        properties, regions = self.parse_optional_properties_dict(), self.parse_region_list()
        attributes = self.parse_optional_attr_dict()
        self.parse_characters(":")
        position, signature = self.pos, self.parse_function_type()
        if attributes:  # Older files have no properties, and write them among the attributes.
            from torchsmelt.dialects.text.bytecode.properties import property_names

            for name in property_names(op_type) & attributes.keys() - properties.keys():
                properties[name] = attributes.pop(name)
        return op_type.create(
            operands=self.resolve_operands(operands, signature.inputs.data, position),
            result_types=signature.outputs.data,
            properties=dict(sorted(properties.items())),
            attributes=attributes,
            successors=successors,
            regions=regions,
        )

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Any:
        return self.nested(self._parse_region, arguments) if self.token.text == "{" else None

    def _parse_region(self, arguments: Sequence[Parser.Argument] | None) -> Region:
        """As xDSL does it, but without a copy of all names in scope for each region."""
        outer = self.blocks, self.forward_block_references, self._scope
        self.blocks, self.forward_block_references, self._scope = {}, defaultdict(list), []
        region = Region()
        self.parse_characters("{")
        if arguments or self.token.kind not in (Kind.CARET_IDENT, Kind.R_BRACE):
            region.add_block(entry := Block())
            self._add_arguments(entry, arguments or ())
            self._parse_block_body(entry)
        elif arguments is not None and self.token.kind is Kind.R_BRACE:
            region.add_block(Block())
        while self.token.kind is Kind.CARET_IDENT:
            if len(self.blocks) >= MAX_BLOCKS:
                self.raise_error(f"a region may have {MAX_BLOCKS} blocks at most")
            region.add_block(self._parse_block())
        self.parse_characters("}", " or an op")
        for name, (span, *_) in self.forward_block_references.items():
            self.raise_error(f"the block ^{name} is not defined", span)
        for name in self._scope:
            del self.ssa_values[name]
        self.blocks, self.forward_block_references, self._scope = outer
        return region

    def _parse_optional_block_arg_list(self, block: Block) -> None:
        def parse_argument() -> Parser.Argument:
            argument = self.parse_argument()
            argument.location = self.parse_optional_location()
            return argument

        arguments = self.parse_optional_comma_separated_list(self.Delimiter.PAREN, parse_argument)
        self._add_arguments(block, arguments or ())

    def _add_arguments(self, block: Block, arguments: Sequence[Parser.Argument]) -> None:
        """All at once, as `Block.insert_arg` copies those before it."""
        block._args = tuple(
            BlockArgument(arg.type, block, i, arg.location or self.location_at(arg.name.start))
            for i, arg in enumerate(arguments)
        )
        for value, argument in zip(block.args, arguments, strict=True):
            self._register_ssa_definition(argument.name.text[1:], (value,), argument.name)

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Any) -> None:
        if name in self.forward_ssa_references or name in self.ssa_values:
            super()._register_ssa_definition(name, values, span)
        self.ssa_values[name] = tuple(values)
        self._scope.append(name)
        if len(values) == 1 and name[0] not in "0123456789":
            values[0]._name = name

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        name = operand.operand_name
        values = self.ssa_values.get(name)
        if values is None:
            self._first_uses.setdefault(name, operand.span)
        elif operand.index < len(values) and (defined := values[operand.index].type) != type:
            self.raise_error(f"%{name} is a {defined}, but is used as a {type}", operand.span)
        return super().resolve_operand(operand, type)

    def parse_optional_operand(self, type: Any = None) -> Any:
        """Without a type, the value must be defined already."""
        if type is None:
            return self._parse_optional_operand_without_type()
        return super().parse_optional_operand(type)

    def parse_operand(self, type: Any = None, *, msg: str = "expected an operand") -> Any:
        return self.expect(lambda: self.parse_optional_operand(type), msg)

    def _require_all_defined(self) -> None:
        for name in self.forward_ssa_references:
            self.raise_error(f"%{name} is not defined", self._first_uses[name])


def find_op_class(
    context: Context, name: str, location: LocationAttr, is_generic: bool
) -> type[Operation]:
    """An op of an unknown dialect has only the generic form, if the context admits it at all."""
    dialect = name.partition(".")[0]
    is_known_dialect = dialect in context.registered_dialect_names
    kind = context.get_optional_op(name) if name else None
    if kind and (kind.name == name or (is_generic and not is_known_dialect)):
        return kind
    candidates = [f"torch.{known}" for known in op_names()]
    candidates += [*_SHORT_NAMES, *(known.name for known in context.loaded_ops)]
    notes = [f"did you mean {match}?" for match in _closest(name, candidates)]
    if dialect == "torch":
        notes.append(f'an op without a schema is written torch.operator "{name}"(...)')
    elif not is_known_dialect and "." in name:
        notes.append(
            f"the {dialect} dialect is not registered; "
            "--allow-unregistered-dialect admits its ops in the generic form"
        )
    raise CompileError(Diagnostic(f"there is no op named {name}", location, notes))


def in_torch_mlir_form(op: Operation) -> Operation:
    """The op, or a `torch.operator` in its place if torch-mlir has no name for it."""
    if not isinstance(op, TorchOp) or not op.schema:
        return op
    if op.properties:  # An op with a schema has none, and its text shows only attributes.
        op.attributes, op.properties = op.attributes | op.properties, {}
    if op.schema.in_torch_mlir:
        return op
    try:
        op.verify_()
    except VerifyException as error:
        raise diagnostics.error_at(op, *error.args) from None
    operator = build(op.short_name, op.operands, op.result_types, op.location)
    operator.attributes = op.attributes
    op.drop_all_references()
    return operator


def _closest(name: str, candidates: list[str]) -> list[str]:
    """The best overload of a name given without one, or else the nearest spelling."""
    longer = [known for known in candidates if known.startswith(f"{name}.")]
    preferred = [known for known in longer if known.endswith((".Tensor", ".int"))]
    nearby = [known for known in candidates if abs(len(known) - len(name)) < 8]
    return (preferred or longer)[:1] or difflib.get_close_matches(name, nearby, 1, 0.8)
