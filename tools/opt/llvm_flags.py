"""LLVM's way of spelling flags, on top of click: one dash or two, and a flag for each pass."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

import click

from torchsmelt.tools.command import Command

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from torchsmelt.passes.manager.plugin import Plugin

PIPELINE_FLAG = "--pass-pipeline"
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class PassCommand(Command):
    """Gathers every flag that it does not know, in order, among the values of --pass-pipeline."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {
            flag: parameter
            for parameter in self.get_params(ctx)
            if isinstance(parameter, click.Option)
            for flag in parameter.opts
        }
        spelled: list[str] = []
        arguments = iter(args)
        for argument in arguments:
            if argument == "--":
                spelled += [argument, *arguments]
            elif argument == "-" or not argument.startswith("-"):
                spelled.append(argument)
            else:
                name, equals, value = argument.lstrip("-").partition("=")
                flag = f"-{name}" if len(name) == 1 else f"--{name}"
                option = options.get(flag)
                if option is None:
                    spelled.append(f"{PIPELINE_FLAG}=--{name}{equals}{value}")
                elif option.is_flag:
                    spelled += _switch(option, flag, value if equals else "true")
                elif equals:
                    spelled += [flag, value]
                elif isinstance(option.flag_value, str):
                    # An optional value needs "=", or it would swallow the file name.
                    spelled.append(f"{flag}={option.flag_value}")
                else:
                    spelled += [flag, *islice(arguments, 1)]
        return super().parse_args(ctx, spelled)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_passes(formatter, ctx.params.get("plugin_names", ()))


def write_passes(formatter: click.HelpFormatter, plugin_names: Iterable[str]) -> None:
    from torchsmelt.dialects.text.extensions import installed_passes
    from torchsmelt.passes.manager.descriptions import describe
    from torchsmelt.passes.manager.registry import PASSES, load_pass
    from torchsmelt.tools.plugins import load_plugins

    others = {name: load() for name, load in installed_passes().items()}
    others |= load_plugins(plugin_names).passes
    rows = []
    for described in map(describe, [*map(load_pass, PASSES), *others.values()]):
        rows.append((f"--{described.name}", described.summary))
        for name, default, text in described.options:
            rows.append((f"    {name}={'...' if default is None else default}", text))
    with formatter.section("Passes, each with its options and their defaults"):
        formatter.write_dl(rows, col_max=38)


def build_passes(command: click.Command, values: Iterable[str], plugin: Plugin) -> list[ModulePass]:
    """The passes that the values of --pass-pipeline name."""
    from torchsmelt.passes.manager.pipeline_text import (
        build_pass,
        find_pass,
        parse_pipeline,
        pass_names,
        suggestion,
    )
    from torchsmelt.passes.manager.upstream_names import advice_on

    passes = []
    for value in values:
        if not value.startswith("--"):
            passes += parse_pipeline(value, plugin)
            continue
        name, _, options = value.removeprefix("--").partition("=")
        if find_pass(name, plugin) is None:
            flags = [flag for parameter in command.params for flag in parameter.opts]
            flags += [f"--{known}" for known in pass_names(plugin)]
            hint = advice_on(name) or suggestion(f"--{name}", flags)
            raise click.UsageError(f"no pass or option named '--{name}'{hint}")
        passes.append(build_pass(name, options, plugin))
    return passes


def _switch(option: click.Option, flag: str, value: str) -> list[str]:
    if value.lower() not in _TRUTHS:
        raise click.UsageError(f"{flag} takes true or false, got '{value}'")
    return [flag] if _TRUTHS[value.lower()] else option.secondary_opts[:1]
