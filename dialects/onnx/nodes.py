"""How an ONNX node is written in the torch dialect, as torch-mlir's importer does it."""

from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, StringAttr
from xdsl.ir import Attribute, Operation

ATTRIBUTE_PREFIX = "torch.onnx."
OPSET = "torch.onnx_meta.opset_version"
"""On a function or a node: the version of the default domain."""
OPSETS = "torch.onnx_meta.opset_versions"
"""On a function or a node: a dictionary of the versions of the other domains."""
DOMAIN = "torch.onnx_meta.domain"
"""On a node: its domain. Without one, each is tried in turn, the default domain first."""

RANDOM_NODES = (
    *("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike"),
    *("Bernoulli", "Multinomial", "Dropout"),
)
"""Two such nodes give different results for the same inputs."""


def node_name(op: Operation) -> str | None:
    """For `torch.operator "onnx.Relu"`, "Relu". None for any op that is not a node."""
    name = op.properties.get("name") if op.name == "torch.operator" else None
    if isinstance(name, StringAttr) and name.data.startswith("onnx."):
        return name.data.removeprefix("onnx.")
    return None


def node_attributes(op: Operation) -> dict[str, Attribute]:
    given = (op.properties | op.attributes).items()
    return {k.removeprefix(ATTRIBUTE_PREFIX): x for k, x in given if k.startswith(ATTRIBUTE_PREFIX)}


def stated(op: Operation | None, key: str) -> Attribute | None:
    """An attribute of a node, or else of the nearest op around it that has one."""
    while op is not None and key not in op.attributes:
        op = op.parent_op()
    return None if op is None else op.attributes[key]


def opsets_of(op: Operation) -> dict[str, int]:
    """The domains in which to look for a node's op, with their versions."""
    others, domain = stated(op, OPSETS), op.attributes.get(DOMAIN)
    versions = {
        "": stated(op, OPSET),
        **(others.data if isinstance(others, DictionaryAttr) else {}),
    }
    found = {key: x.value.data for key, x in versions.items() if isinstance(x, IntegerAttr)}
    if "ai.onnx" in found:
        found = {"": found.pop("ai.onnx"), **found}
    if not isinstance(domain, StringAttr):
        return found
    name = "" if domain.data == "ai.onnx" else domain.data
    return {name: found.get(name, 1)} if name or name in found else {}
