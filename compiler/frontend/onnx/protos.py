"""Walking ONNX's nested graphs, and saying where in a file a fault lies."""

from collections.abc import Iterable, Iterator

from onnx import AttributeProto, GraphProto, NodeProto


class Malformed(Exception):
    """The model breaks ONNX's rules or our limits, at `node` if that is given."""

    def __init__(self, message: str, node: NodeProto | None = None) -> None:
        super().__init__(message)
        self.node = node


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def domain_of(name: str) -> str:
    """The standard domain has two names."""
    return "" if name == "ai.onnx" else text(name)


def node_label(node: NodeProto) -> str:
    """What to search for in a viewer."""
    output = next(filter(None, node.output), "nothing")
    return f"node {text(node.name)}" if node.name else f"the node that gives {text(output)}"


def subgraphs(node: NodeProto) -> list[GraphProto]:
    """In the order of the attributes' names, which is that of the op's regions."""
    held = [each for each in node.attribute if each.type == AttributeProto.GRAPH]
    return [attribute.g for attribute in sorted(held, key=lambda each: text(each.name))]


def graphs_in(nodes: Iterable[NodeProto]) -> Iterator[GraphProto]:
    """The subgraphs at every depth. Each may be edited before its own are visited."""
    for node in nodes:
        for graph in subgraphs(node):
            yield graph
            yield from graphs_in(graph.node)


def given_names(graph: GraphProto) -> set[str]:
    """The values that a graph has before any of its nodes runs."""
    return {value.name for value in graph.input} | {value.name for value in graph.initializer}


def names_read(node: NodeProto) -> list[str]:
    """A node's inputs, and the values that its subgraphs take from around it."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = given_names(graph).union(*(inner.output for inner in graph.node))
        names += [name for name in names_read_in(graph) if name not in own]
    return [name for name in names if name]


def names_read_in(graph: GraphProto) -> list[str]:
    read = [name for node in graph.node for name in names_read(node)]
    return read + [output.name for output in graph.output]
