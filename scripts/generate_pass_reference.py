"""Write docs/passes.md from the docstrings of the passes. `make docs` runs this."""

from pathlib import Path

from torchsmelt.passes.manager.descriptions import PassDescription, describe
from torchsmelt.passes.manager.execution import Pipeline
from torchsmelt.passes.manager.registry import PASSES, load_pass

PAGE = Path(__file__).parents[1] / "docs" / "passes.md"
INTRODUCTION = """\
# Passes

Each is a flag of [smelt-opt](smelt-opt.md) and a name in a pipeline. `make docs` writes this page
from their docstrings."""
HEADINGS = {
    "pipelines": "Pipelines",
    "general": "Any level",
    "torch": "Torch level",
    "kernel": "Kernel level",
    "loop": "Loop level",
    "memory": "Memory planning",
    "linalg": "MLIR's own dialects",
}


def group_of(name: str) -> str:
    return "pipelines" if issubclass(load_pass(name), Pipeline) else PASSES[name].split(".")[0]


def entry(described: PassDescription) -> str:
    parts = [f"### `{described.name}`", described.text]
    if described.options:
        rows = ["| option | default | meaning |", "|---|---|---|"]
        for name, default, text in described.options:
            shown = "required" if default is None else f"`{default}`" if default else "none"
            rows.append(f"| `{name}` | {shown} | {text.replace('|', '&#124;')} |")
        parts.append("\n".join(rows))
    return "\n\n".join(parts)


def page() -> str:
    entries: dict[str, list[str]] = {group: [] for group in HEADINGS}
    for name in PASSES:
        entries[group_of(name)].append(entry(describe(load_pass(name))))
    sections = ("\n\n".join([f"## {HEADINGS[group]}", *texts]) for group, texts in entries.items())
    return "\n\n".join([INTRODUCTION, *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
