"""Replacing each call of a model-local function by the function's nodes."""

# onnx.inliner, at 1.24, drops the default values of a function's attributes.

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from torchsmelt.dialects.core.limits import MAX_INLINED_OPS, MAX_NESTING
from torchsmelt.frontend.onnx.protos import Malformed, domain_of, graphs_in, subgraphs, text

_Key = tuple[str, str, str]


def inline_functions(model: ModelProto) -> None:
    """Afterwards the model has no functions, and imports the domains that they did."""
    if not model.functions:
        return
    inliner = _FunctionInliner(model)
    inliner.measure(model.graph.node, ())
    inliner.inline_in(model.graph)
    imported = {domain_of(each.domain) for each in model.opset_import}
    for opset in (opset for function in model.functions for opset in function.opset_import):
        if domain_of(opset.domain) not in imported:
            imported.add(domain_of(opset.domain))
            model.opset_import.append(opset)
    del model.functions[:]


class _FunctionInliner:
    def __init__(self, model: ModelProto) -> None:
        self._functions = {(domain_of(f.domain), f.name, f.overload): f for f in model.functions}
        self._sizes: dict[_Key, int] = {}
        self._calls = count()

    def measure(self, nodes: Iterable[NodeProto], callers: tuple[_Key, ...]) -> int:
        """How many nodes these will become. Recursion, and growth past the limit, are refused."""
        total = 0
        for node in nodes:
            if (key := _callee(node)) in callers:
                raise Malformed(f"the function {text(node.op_type)} calls itself", node)
            if len(callers) > MAX_NESTING:
                raise Malformed(f"functions are nested more than {MAX_NESTING} deep", node)
            if key in self._functions and key not in self._sizes:
                self._sizes[key] = self.measure(self._functions[key].node, (*callers, key))
            total += 1 + self._sizes.get(key, 0)
            total += sum(self.measure(graph.node, callers) for graph in subgraphs(node))
            if total > MAX_INLINED_OPS:
                raise Malformed(f"inlining would make more than {MAX_INLINED_OPS} nodes", node)
        return total

    def inline_in(self, graph: GraphProto) -> None:
        nodes = list(self._expanded(graph.node))
        graph.ClearField("node")
        graph.node.extend(nodes)

    def _expanded(self, nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
        for node in nodes:
            if function := self._functions.get(_callee(node)):
                yield from self._expanded(self._instance(function, node))
                continue
            for graph in subgraphs(node):
                self.inline_in(graph)
            yield node

    def _instance(self, function: FunctionProto, call: NodeProto) -> list[NodeProto]:
        """A copy of the body, with the call's values and attributes, and names of its own."""
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            most = f"{len(function.input)} inputs and {len(function.output)} outputs"
            raise Malformed(f"the function {text(function.name)} has only {most}", call)
        prefix = f"{text(function.name)}#{next(self._calls)}/"
        given = dict(zip(function.input, call.input, strict=False))
        known = dict.fromkeys(["", *function.input], "") | given

        def renamed(name: str) -> str:
            return text(known[name]) if name in known else prefix + text(name)

        attributes = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
        body = GraphProto(node=function.node)
        for graph in [body, *graphs_in(body.node)]:
            _rename(graph, renamed)
            for node in graph.node:
                node.name = f"{text(call.name) or text(function.name)}/{text(node.name)}"
                _bind(node, attributes)
        passed_on = [
            NodeProto(op_type="Identity", input=[renamed(inner)], output=[text(outer)])
            for inner, outer in zip(function.output, call.output, strict=False)
            if outer
        ]
        return [*body.node, *passed_on]


def _callee(node: NodeProto) -> _Key:
    return domain_of(node.domain), node.op_type, node.overload


def _rename(graph: GraphProto, renamed: Callable[[str], str]) -> None:
    for node in graph.node:
        node.input[:] = list(map(renamed, node.input))
        node.output[:] = list(map(renamed, node.output))
    for value in (*graph.input, *graph.output):
        value.name = renamed(value.name)
    for tensor in graph.initializer:
        tensor.name = renamed(tensor.name)


def _bind(node: NodeProto, given: Mapping[str, AttributeProto]) -> None:
    """A reference to an attribute that the call lacks leaves the node without that attribute."""
    for position, attribute in reversed(list(enumerate(node.attribute))):
        if attribute.ref_attr_name in given:
            name = text(attribute.name)
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[position]
