"""The primitives, of which every op is made. Each is one `Primitive` record.

They are strict: dims count from the front, nothing is promoted, and there is no arithmetic on
16-bit floats. No step but `broadcast` and `join_parts` has a result that is statically empty.
Given complex tensors they record steps on the parts, as `semantics.pairs` says.
"""

# ruff: noqa: F403 (so that a new primitive needs no line here)
from torchsmelt.dialects.semantics.primitives.basic import *
from torchsmelt.dialects.semantics.primitives.control import *
from torchsmelt.dialects.semantics.primitives.indexing import *
from torchsmelt.dialects.semantics.primitives.libraries import *
from torchsmelt.dialects.semantics.primitives.movement import *
from torchsmelt.dialects.semantics.primitives.ordering import *
from torchsmelt.dialects.semantics.primitives.parts import *
from torchsmelt.dialects.semantics.primitives.pointwise import *
from torchsmelt.dialects.semantics.primitives.reducing import *
