"""smelt-opt: the flags. Importing the compiler waits until a run needs it."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from torchsmelt.dialects.core.caching import collector_paused
from torchsmelt.tools.opt.llvm_flags import PIPELINE_FLAG, PassCommand, write_passes
from torchsmelt.tools.plugins import load_plugins, plugin_option

_FILE = click.Path(path_type=Path, readable=False)
_COUNT = click.IntRange(min=0)
_switch = partial(click.option, is_flag=True)

# Not a docstring, which python -OO would discard.
_HELP = """Run passes on a torch-mlir file, or on standard input, and print the result.

Flags take one dash or two. Every pass is a flag too, and passes run in the order given:

\b
  smelt-opt model.mlir --inline --torch-decompose-complex-ops=legal-ops=aten.t
"""


@click.command(
    "smelt-opt", help=_HELP, cls=PassCommand, context_settings={"max_content_width": 100}
)
@click.argument("source", metavar="[FILE]", default="-")
@click.option("-o", "--output", default="-", metavar="FILE", help="Where to write the result.")
@click.option(
    PIPELINE_FLAG,
    "pipelines",
    multiple=True,
    metavar="TEXT",
    help="Passes to run, as in 'builtin.module(func.func(canonicalize,cse))'.",
)
@_switch("--run-reproducer", help="First run the pipeline that is stored in the input.")
@plugin_option
@_switch("--emit-bytecode", help="Write MLIR bytecode in place of text.")
@_switch("--elide-resource-data-from-bytecode", "elide_bytecode", help="Leave out its weights.")
@click.option(
    "--weights", type=_FILE, metavar="FILE", help="A .safetensors file with the input's weights."
)
@click.option(
    "--split-input-file",
    "split_marker",
    is_flag=False,
    flag_value="// -----",
    metavar="[=MARKER]",
    help="Treat each part between '// -----' markers as a file of its own.",
)
@click.option(
    "--output-split-marker",
    default="// -----",
    metavar="MARKER",
    help="The line between the results of those parts.",
)
@click.option(
    "--verify-diagnostics",
    is_flag=False,
    flag_value="all",
    type=click.Choice(["all", "only-expected"]),
    help="Succeed only if the diagnostics are those of the 'expected-error' comments.",
)
@_switch("--generate-checks", help="Print the input as a lit test that checks this run's result.")
@_switch("--allow-unregistered-dialect", help="Accept ops and types of unknown dialects.")
@click.option(
    "--verify-each/--no-verify",
    default=None,
    help="Verify after every pass, or after none. By default the final result is verified.",
)
@_switch("--verify-roundtrip", help="Check that input and result read back as text and bytecode.")
@_switch("--check-numerics", help="Name the first pass, rewrite and op that change a result.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    type=_FILE,
    metavar="FILE",
    help="Arguments for --check-numerics, from .npz, .npy or .safetensors files.",
)
@_switch("--trace-rewrites", help="Show each rewrite and decomposition as it fires.")
@_switch("--trace-fixpoint", help="Show each round's hash and the passes that changed it.")
@click.option("--report", type=_FILE, metavar="FILE.html", help="Write a page on what passes did.")
@_switch("--dump-pass-pipeline", help="Show the pipeline before running it.")
@click.option(
    "--mlir-print-ir-before",
    "dump_before",
    multiple=True,
    metavar="PASS,...",
    help="Show the IR before these passes.",
)
@click.option(
    "--mlir-print-ir-after",
    "dump_after",
    multiple=True,
    metavar="PASS,...",
    help="Show the IR after these passes.",
)
@_switch("--mlir-print-ir-before-all", "dump_before_all", help="Show the IR before every pass.")
@_switch("--mlir-print-ir-after-all", "dump_after_all", help="Show the IR after every pass.")
@_switch("--mlir-print-ir-after-change", "dump_changes", help="Show it only if it changed.")
@_switch("--mlir-print-ir-after-failure", "dump_failures", help="Show it after a pass that fails.")
@_switch("--mlir-print-ir-module-scope", "dump_modules", help="Show all, not just the function.")
@click.option(
    "--mlir-print-ir-tree-dir",
    "dump_folder",
    type=_FILE,
    metavar="FOLDER",
    help="Write each of those dumps to a file in this folder.",
)
@_switch("--mlir-print-op-generic", "generic", help="Print every op in generic form.")
@_switch("--mlir-print-debuginfo", "debuginfo", help="Print locations.")
@_switch("--mlir-print-local-scope", "local_scope", help="Print no aliases and no resources.")
@click.option(
    "--mlir-elide-elementsattrs-if-larger",
    "elide_elements",
    type=_COUNT,
    metavar="N",
    help="Leave out the data of literals with more than N elements.",
)
@click.option(
    "--mlir-elide-resource-strings-if-larger",
    "elide_resources",
    type=_COUNT,
    metavar="N",
    help="Leave out resources that take more than N characters.",
)
@_switch("--mlir-timing", "timing", help="Show the time that each pass took.")
@_switch("--mlir-pass-statistics", "statistics", help="Count the ops made and removed by pass.")
@click.option(
    "--mlir-generate-reproducer",
    "wanted_reproducer",
    type=_FILE,
    metavar="FILE",
    help="Write the input with the pipeline stored in it, for --run-reproducer.",
)
@click.option(
    "--mlir-pass-pipeline-crash-reproducer",
    "reproducer",
    type=_FILE,
    metavar="FILE",
    help="Where to write the reproducer of an internal error; by default a temporary file.",
)
@click.option(
    "--mlir-disable-threading",
    "--mlir-print-op-on-diagnostic",
    "--mlir-pass-pipeline-local-reproducer",
    is_flag=True,
    expose_value=False,
    hidden=True,
)
@_switch("--list-passes", help="List the passes and their options, and exit.")
@_switch("--show-dialects", help="List the dialects that can be read, and exit.")
@click.version_option(package_name="torchsmelt", message="%(prog)s (torchsmelt) %(version)s")
@click.help_option("-h", "--help")
@click.pass_context
def main(context: click.Context, /, list_passes: bool, show_dialects: bool, **flags: Any) -> None:
    if list_passes:
        write_passes(formatter := context.make_formatter(), flags["plugin_names"])
        click.echo(formatter.getvalue(), nl=False)
    elif show_dialects:
        from torchsmelt.dialects.text.context import dialect_names

        load_plugins(flags["plugin_names"])
        click.echo(f"Available Dialects: {','.join(dialect_names())}")
    else:
        with collector_paused():
            from torchsmelt.tools.opt.session import Session

            Session(context.command, **flags).run()
