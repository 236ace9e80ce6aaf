"""smelt-import: write an ONNX model or a `torch.export` archive in the torch dialect."""

from pathlib import Path

import click

from torchsmelt.dialects.text.output_files import atomic_output
from torchsmelt.tools.command import Command
from torchsmelt.tools.progress import Progress

# Not a docstring, which python -OO would discard.
_HELP = """Write MODEL, an .onnx file or a .pt2 file from torch.export.save, in the torch dialect.

PyTorch may unpickle parts of a .pt2 file: import only those that you trust.
"""


@click.command(
    "smelt-import",
    help=_HELP,
    cls=Command,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="Write the IR here, instead of to standard output.",
)
@click.option(
    "--weights",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the weights in this .safetensors file, and only their names in the IR.",
)
@click.option(
    "--mlir-print-debuginfo", is_flag=True, help="Give each op's Python line or ONNX node."
)
@click.version_option(package_name="torchsmelt")
def main(model: Path, output: str, weights: Path | None, mlir_print_debuginfo: bool) -> None:
    from torchsmelt.dialects.text import save_weights, write_text
    from torchsmelt.importing import import_model

    with Progress(f"importing {model}"):
        module = import_model(model)
    with atomic_output(output) as file:
        write_text(module, file, resources=weights is None, debuginfo=mlir_print_debuginfo)
        if weights:
            save_weights(module, weights)
