"""A digest of a module's content, by which a fixpoint knows that nothing changes.

It covers op names, attributes, operand wiring, the types of results and block arguments, and
regions. It ignores value names and locations, and is the same in every process.
"""

import struct
from collections.abc import Mapping
from hashlib import sha256

from xdsl.ir import Attribute, Data, Operation, ParametrizedAttribute

from torchsmelt.dialects.torch.literals import TensorLiteral
from torchsmelt.dialects.torch.types import PlainAttribute

_LARGEST_UNSAMPLED = 1024
_SAMPLED_ELEMENTS = 64


def module_hash(module: Operation) -> str:
    """A hex digest of everything in the module but its value names and locations."""
    return ModuleHasher().hash(module)


class ModuleHasher:
    """Hashes the successive states of a module, and spells out each attribute only once.

    With `sample_weights`, a large weight is read in full only if another has the same sample. Equal
    hashes still mean equal modules, but only among the hashes of one hasher.
    """

    def __init__(self, *, sample_weights: bool = False) -> None:
        self._sample_weights = sample_weights
        self._tokens: dict[int, str] = {}
        # An id is unique only for as long as its object lives.
        self._seen: list[Attribute] = []
        self._weights_by_sample: dict[str, tuple[TensorLiteral, dict[bytes, int]]] = {}

    def hash(self, module: Operation) -> str:
        description: list[object] = []
        self._describe(module, {}, description)
        return _digest(description)

    def _describe(self, op: Operation, numbers: dict[int, int], description: list[object]) -> None:
        """`numbers` names each value and block by the order in which it was first met."""
        add, number, known = description.append, numbers.setdefault, self._tokens.get
        add(op.name)
        for operand in op._operands:
            add(number(id(operand), len(numbers)))
        for result in op.results:
            add(known(id(result.type)) or self._token(result.type))
            add(number(id(result), len(numbers)))
        if op.properties or op.attributes:
            add((self._entries(op.properties), self._entries(op.attributes)))
        if op._successors:
            add([number(id(block), len(numbers)) for block in op._successors])
        for region in op.regions:
            for block in region.blocks:
                arguments = [(self._token(a.type), number(id(a), len(numbers))) for a in block.args]
                add(("block", number(id(block), len(numbers)), arguments))
                for inner in block.ops:
                    self._describe(inner, numbers, description)
            add(None)
        add(False)

    def _entries(self, attributes: Mapping[str, Attribute]) -> list[tuple[str, str]]:
        return [(name, self._token(attributes[name])) for name in sorted(attributes)]

    def _token(self, attribute: Attribute) -> str:
        token = self._tokens.get(id(attribute))
        if token is None:
            token = _digest((attribute.name, self._contents(attribute)))[:32]
            self._tokens[id(attribute)] = token
            self._seen.append(attribute)
        return token

    def _contents(self, attribute: Attribute) -> object:
        match attribute:
            case TensorLiteral() if self._sample_weights and attribute.size > _LARGEST_UNSAMPLED:
                return self._identify_weight(attribute)
            case PlainAttribute():
                return attribute.text
            case ParametrizedAttribute():
                return self._spell(attribute.parameters)
            case Data() if (spelled := self._spell(attribute.data)) is not None:
                return spelled
            case _:
                return str(attribute)

    def _spell(self, value: object) -> object:
        """Plain data whose `repr` stands for the value, or None for a value of another kind."""
        match value:
            case Mapping() if all(isinstance(item, Attribute) for item in value.values()):
                return self._entries(value)
            case tuple() if all(isinstance(item, Attribute) for item in value):
                return [self._token(item) for item in value]
            case str():
                return value
            case int():
                return hex(value)
            case float():
                return struct.pack("<d", value)
            case bytes():
                return sha256(value).digest()
            case _:
                return None

    def _identify_weight(self, weight: TensorLiteral) -> object:
        if weight.array is None:
            return weight.text
        elements = weight.array.flat[:: weight.size // _SAMPLED_ELEMENTS]
        sample = _digest((weight.type_text, elements.tobytes()))
        first, rivals = self._weights_by_sample.setdefault(sample, (weight, {}))
        if weight is first or weight.digest == first.digest:
            return sample
        return sample, rivals.setdefault(weight.digest, len(rivals))


def _digest(description: object) -> str:
    return sha256(ascii(description).encode()).hexdigest()
