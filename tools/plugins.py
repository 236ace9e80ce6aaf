"""`--load-plugin`, which the commands share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from torchsmelt.passes.manager.plugin import Plugin

plugin_option = click.option(
    "--load-plugin",
    "plugin_names",
    multiple=True,
    is_eager=True,
    metavar="FILE.py|NAME",
    help="Add the dialects, passes, rewrites and ops of a file, a module or an installed plug-in.",
)


def load_plugins(names: Iterable[str]) -> Plugin:
    """Load and join the plug-ins. Their dialects can be read until the command ends."""
    from torchsmelt.dialects.text.extensions import reading_dialects
    from torchsmelt.passes.manager.plugin import Plugin

    plugin = Plugin.merged(*map(Plugin.load, names))
    click.get_current_context().with_resource(reading_dialects([plugin]))
    return plugin


def plugin_flags(names: Iterable[str]) -> list[str]:
    """The flags that load these plug-ins from any folder."""
    from torchsmelt.passes.manager.loading import is_path

    return [f"--load-plugin={Path(name).resolve() if is_path(name) else name}" for name in names]
