import runpy
from pathlib import Path

from torchsmelt.dialects.semantics.definitions import is_defined
from torchsmelt.dialects.torch import find_schema, schema_names

SCRIPT = Path(__file__).parents[2] / "scripts" / "list_operators.py"


def test_the_page_of_operators_is_current():
    script = runpy.run_path(str(SCRIPT))
    assert script["PAGE"].read_text() == script["page"](), "run python scripts/list_operators.py"


def test_every_core_op_is_defined():
    schemas = map(find_schema, schema_names())
    core = [schema.name for schema in schemas if "core" in schema.tags and not schema.is_mutating]
    assert [name for name in core if not is_defined(name)] == []
