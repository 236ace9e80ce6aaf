"""The report as HTML. It has no script and loads nothing, and all text from a file is escaped."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby, islice
from typing import TYPE_CHECKING

from torchsmelt.tools.report.diff import Line
from torchsmelt.tools.report.memory import plan_picture
from torchsmelt.tools.report.recorder import RecordedPass, Recorder, Unknowns

if TYPE_CHECKING:
    from torchsmelt.runtime.profile import Profile

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_CONTEXT_LINES = 2
_MOST_LINES = 2000
_LONGEST_LINE = 400


def render_page(title: str, recorder: Recorder) -> str:
    sections = {
        "Passes": "".join(map(_step, recorder.steps)) or "<p>No pass ran.</p>",
        "Unknown sizes by round": _unknowns(recorder.unknowns),
        "Memory plan": plan_picture(recorder.buffers) if recorder.buffers else "",
        "Kernel profile": _profile(recorder.profile) if recorder.profile else "",
    }
    shown = [(name.lower().split()[0], name, body) for name, body in sections.items() if body]
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title><style>{style}</style><h1>{escape(title)}</h1>",
            "<nav>",
            *(f'<a href="#{anchor}">{name}</a>' for anchor, name, _ in shown),
            "</nav>",
            *(f'<section id="{a}"><h2>{name}</h2>{body}</section>' for a, name, body in shown),
            "</html>\n",
        ]
    )


def _bar_table(headings: Sequence[str], rows: Sequence[tuple[Sequence[object], float]]) -> str:
    """A table in which each row ends with a bar for its amount."""
    largest = max((amount for _, amount in rows), default=0) or 1
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(
        f"<tr>{''.join(f'<td>{escape(str(cell))}</td>' for cell in cells)}"
        f'<td class="bar"><div style="width:{amount / largest:.1%}"></div></td></tr>'
        for cells, amount in rows
    )
    return f"<table><tr>{head}<th></th></tr>{body}</table>"


def _unknowns(counts: Sequence[Unknowns]) -> str:
    if not any(count.tensors for count in counts):
        return ""
    headings = ["after", "tensors", "unknown sizes", "unknown ranks", "unknown dtypes"]
    return _bar_table(headings, [(c, c.sizes + c.ranks + c.dtypes) for c in counts])


def _profile(profile: Profile) -> str:
    rows = []
    for kernel in profile.kernels:
        amounts = (kernel.flops, kernel.nbytes)
        rates = [f"{n / kernel.seconds / 1e9:.1f}" if n * kernel.seconds else "" for n in amounts]
        time = f"{kernel.seconds * 1000:.3f}", f"{kernel.seconds / profile.seconds:.1%}"
        cells = [kernel.kernel, kernel.sources, f"{kernel.launches:g}", *time, *rates]
        rows.append((cells, kernel.seconds))
    headings = ["kernel", "source ops", "launches", "ms", "share", "GFLOP/s", "GB/s"]
    return f"<p>A call takes {profile.seconds * 1000:.3f} ms.</p>{_bar_table(headings, rows)}"


def _step(step: RecordedPass) -> str:
    added, removed = (_count(step, kind) for kind in ("added", "removed"))
    outcome = f"<ins>+{added}</ins> <del>&minus;{removed}</del>" if added or removed else ""
    whole = [RecordedPass("the round as a whole", step.seconds, step.diff)] * bool(step.diff)
    body = "".join(map(_step, step.steps + whole)) if step.steps else _diff(step.diff)
    if step.error:
        outcome, body = "<del>failed</del>", f"{body}<pre>{escape(step.error)}</pre>"
    summary = (
        f"<code>{escape(step.title)}</code><span>{outcome or 'no change'}</span>"
        f"<span>{step.seconds * 1000:.1f} ms</span>"
    )
    if not body:
        return f'<div class="idle">{summary}</div>'
    state = " open" if step.steps or step.error else ""
    return f"<details{state}><summary>{summary}</summary>{body}</details>"


def _count(step: RecordedPass, kind: str) -> int:
    if step.diff:
        return sum(line.kind == kind for line in step.diff)
    return sum(_count(inner, kind) for inner in step.steps)


def _diff(lines: Sequence[Line]) -> str:
    rows = _rows(lines)
    shown = list(islice(rows, _MOST_LINES))
    if left_out := sum(1 for _ in rows):
        shown.append(f"<i>{left_out} more lines; --mlir-print-ir-after-all shows them all</i>")
    return f'<pre class="diff">{"".join(shown)}</pre>' if shown else ""


def _rows(lines: Iterable[Line]) -> Iterator[str]:
    for kind, group in groupby(lines, lambda line: line.kind):
        tag, sign = {"same": ("span", " "), "added": ("ins", "+"), "removed": ("del", "-")}[kind]
        rows = [f"<{tag}>{sign}{escape(_shortened(line.text))}</{tag}>" for line in group]
        if kind == "same" and (hidden := len(rows) - 2 * _CONTEXT_LINES) > 1:
            rows[_CONTEXT_LINES:-_CONTEXT_LINES] = [f"<i>{hidden} unchanged lines</i>"]
        yield from rows


def _shortened(text: str) -> str:
    """The middle goes, as a result type at the end is often what changed."""
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} … {text[-half:]}"
