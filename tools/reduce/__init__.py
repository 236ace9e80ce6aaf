"""smelt-reduce: shrink a file of IR for as long as a command keeps failing on it."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from torchsmelt.dialects.text.output_files import atomic_output
from torchsmelt.tools.command import Command
from torchsmelt.tools.plugins import load_plugins, plugin_option
from torchsmelt.tools.progress import Progress

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

# Not a docstring, which python -OO would discard.
_HELP = """Shrink FILE for as long as a command keeps failing on it in the same way.

\b
  smelt-reduce model.mlir --test 'smelt-opt --check-numerics --canonicalize'

A failure is the same if its exit status is, and so is the first line that mentions an error, apart
from its numbers. Ctrl-C stops early, and writes the smallest file so far.
"""


@click.command(
    "smelt-reduce",
    help=_HELP,
    cls=Command,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.argument("file", type=_FILE)
@click.option(
    "--test",
    "command",
    required=True,
    metavar="COMMAND",
    help="A shell command. It gets each candidate's path in place of {} or %s, or else at its end.",
)
@click.option("-o", "--output", default="-", metavar="FILE", help="Where to write the result.")
@click.option(
    "--match",
    metavar="REGEX",
    help="Count any failure whose output has this pattern as the same, and no other.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="Stop the command after this long, which can itself be the failure. By default only "
    "candidates have a limit: ten times what FILE took, and at least a minute.",
)
@click.option("--weights", type=_FILE, help="A .safetensors file with FILE's weights.")
@plugin_option
@click.version_option(package_name="torchsmelt")
def main(
    file: Path,
    command: str,
    output: str,
    match: str | None,
    timeout: float | None,
    weights: Path | None,
    plugin_names: Sequence[str],
) -> None:
    from torchsmelt.dialects.text import parse_file, write_text
    from torchsmelt.tools.reduce.failures import FailingCommand
    from torchsmelt.tools.reduce.search import Reduction

    try:
        pattern = None if match is None else re.compile(match)
    except re.error as error:
        raise click.BadParameter(str(error), param_hint="--match") from None
    load_plugins(plugin_names)
    with tempfile.TemporaryDirectory() as folder, Progress(f"reading {file}") as progress:
        module = parse_file(file, allow_unregistered=True, weights=weights)
        progress.activity = "running the test"
        test = FailingCommand(command, pattern, timeout, file, Path(folder, "candidate.mlir"))
        progress.echo(f"keeping the failure: {test.failure}")
        reduction = Reduction(module, test.fails_on, progress)
        try:
            reduction.run()
        finally:
            with atomic_output(output) as stream, progress.hidden():
                write_text(reduction.module, stream)
    if reduction.module is module:
        click.echo("smelt-reduce: warning: nothing smaller fails in this way", err=True)
