"""The rewrites that `canonicalize` applies to torch ops. Each module has a table by op name."""

from functools import cache

from torchsmelt.dialects.torch import find_schema
from torchsmelt.passes.general.rewriter import Rewrite

from . import casts, containers, control_flow, identities, mutations, spellings

_MODULES = (casts, containers, control_flow, identities, spellings)


@cache
def rewrites_for(name: str, fold_mutations: bool) -> tuple[Rewrite, ...]:
    found = [module.REWRITES[name] for module in _MODULES if name in module.REWRITES]
    # torch-mlir's canonicalizer folds this one mutation too.
    if name in mutations.MUTATIONS and (fold_mutations or name == "aten.sort.int"):
        found.append(mutations.fold_mutation)
    schema = find_schema(name)
    if schema and not schema.is_mutating and name not in containers.STRUCTURAL:
        from torchsmelt.passes.torch.rewrites.evaluation import evaluate_op

        found.insert(0, evaluate_op)
    return tuple(found)
