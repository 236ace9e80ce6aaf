"""`--report`: one self-contained HTML page about a compilation."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchsmelt.dialects.text.output_files import write_text
from torchsmelt.tools.report.page import render_page
from torchsmelt.tools.report.recorder import Recorder


@contextmanager
def reporting(path: Path, title: str) -> Iterator[Recorder]:
    """Give hooks for the block's passes, and write the page on them, also if a pass fails."""
    recorder = Recorder()
    try:
        yield recorder
    except Exception:
        if recorder.steps:
            write_text(path, render_page(title, recorder))
        raise
    write_text(path, render_page(title, recorder))
