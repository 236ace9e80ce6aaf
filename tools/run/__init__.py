"""smelt-run: compile a file, run it, and show what came out."""

import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from torchsmelt.backend.selection import BACKENDS
from torchsmelt.dialects.core.limits import MAX_THREADS
from torchsmelt.options import Options
from torchsmelt.tools.command import Command
from torchsmelt.tools.plugins import plugin_option

_FILE = click.Path(dir_okay=False, path_type=Path)
_NUMBER = "[0-9]{1,18}"


def _matching(*patterns: str) -> Callable[[click.Context, click.Parameter, Any], list[Any]]:
    """A callback that gives the groups in each value of an option, as numbers where they are."""

    def part(word: str) -> list[Any]:
        if re.fullmatch(f"-?{_NUMBER}([x,]{_NUMBER})*", word):
            return [int(number) for number in re.split("[x,]", word)]
        return [None if word in ("", "?") else word]

    def row(option: click.Parameter, value: str) -> list[Any]:
        for pattern in patterns:
            if found := re.fullmatch(pattern.replace("N", _NUMBER), value):
                return [each for word in found.groups() for each in part(word)]
        raise click.BadParameter(f"expected {option.metavar}, got {value!r}")

    return lambda _, option, values: [row(option, value) for value in values]


def _option_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add a flag for each field of `Options` that has a help text."""
    for option in fields(Options):
        name, about = option.name.replace("_", "-"), option.metadata
        settings: dict[str, Any] = {"metavar": "NAME"}
        if option.default is True:
            name, settings = f"no-{name}", {"flag_value": False, "default": True}
        elif "choices" in about:
            settings = {"type": click.Choice(about["choices"])}
        if "help" in about:
            flag = click.option(f"--{name}", option.name, help=about["help"], **settings)
            command = flag(command)
    return command


# Not a docstring, which python -OO would discard.
_HELP = """Compile FILE and run it. FILE is an ONNX model, IR at any level, a saved program, or -
for standard input.

Prints a summary of each result, and which results are arguments.
"""


@click.command(
    "smelt-run", help=_HELP, cls=Command, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--input",
    "inputs",
    type=_FILE,
    multiple=True,
    help="Arguments, from .npz, .npy or .safetensors files. Without any, they are random.",
)
@click.option("--output", "-o", type=_FILE, help="Write the results here, by name or as arr_0, ...")
@click.option("--seed", type=click.IntRange(0), default=0, help="For random inputs and random ops.")
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="ARGUMENT=2x128",
    callback=_matching(r"(N|\D.*)=(N(?:[x,]N)*)"),
    help="The shape of a random input, by name or number, or the size of a named dimension.",
)
@click.option(
    "--list", "lists", is_flag=True, help="List the arguments and results, and do not run."
)
@click.option(
    "--check-numerics", is_flag=True, help="Name the first pass and op that change a result."
)
@click.option("--benchmark", is_flag=True, help="Time the compile and the call.")
@click.option("--profile", is_flag=True, help="Show each kernel's source ops, time and rates.")
@click.option(
    "--report",
    type=_FILE,
    help="Write an HTML page on the passes, the memory plan and the kernel profile.",
)
@click.option(
    "--emit",
    type=click.Choice(["torch", "kernel", "loop", "llvm", "asm", "numba"]),
    help="Print the program in this form, instead of running it. numba is a Python module.",
)
@click.option("--save", type=_FILE, help="Save the program. It then runs only if a flag needs it.")
@click.option("--weights", type=_FILE, help="A .safetensors file of the resources that FILE omits.")
@plugin_option
@click.option(
    "--place",
    "placements",
    multiple=True,
    metavar="POINT=PIPELINE",
    help="Run these passes too, at the point input, torch, kernel or loop.",
)
@click.option(
    "--dimension",
    "dimensions",
    multiple=True,
    metavar="ARGUMENT:DIM=SIZE",
    callback=_matching(r"(N|\D.*):(-?N)=(N|\?)", r"(\D.*)()=(N|\?)"),
    help="Fix a dimension, or make it dynamic with a ? for the size. NAME=SIZE also does.",
)
@click.option(
    "--donate",
    multiple=True,
    metavar="RESULT:ARGUMENT",
    callback=_matching("(N):(N)"),
    help="Let a result take over an argument's memory.",
)
@click.option(
    "--function",
    multiple=True,
    metavar="NAME",
    help="The function or entry point. Give several to --save or --list them as one program.",
)
@click.option(
    "--replaceable", multiple=True, metavar="WEIGHT", help="Let it be set in the saved program."
)
@_option_flags
@click.option(
    "--precision", type=click.Choice(["f32", "bf16", "int8"]), help="Of the operands of products."
)
@click.option("--weight-bits", type=click.Choice([4, 8]), help="Quantise weights in blocks.")
@click.option(
    "--calibration",
    multiple=True,
    type=_FILE,
    help="With either, a file of typical arguments. The error on these is printed.",
)
@click.option("--keep-wide", multiple=True, metavar="LAYER", help="With either, leave this in f32.")
@click.option(
    "--backend", type=click.Choice(BACKENDS), help="By default vector, wherever it can run."
)
@click.option(
    "--threads", type=click.IntRange(1, MAX_THREADS), help="By default, one for each usable CPU."
)
@click.option("--cache-dir", type=click.Path(path_type=Path), help="Instead of the user's cache.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
@click.version_option(package_name="torchsmelt")
def main(**flags: Any) -> None:
    from torchsmelt.tools.run.request import RunRequest

    flags["functions"], flags["function"] = tuple(dict.fromkeys(flags["function"])), None
    options = Options.from_rows({option.name: flags.pop(option.name) for option in fields(Options)})
    RunRequest(options, **flags).carry_out()
