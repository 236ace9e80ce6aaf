"""The plug-in that the entry point `acme` names."""

import torchsmelt

from .dialect import ACME
from .passes import FuseGates, LowerGates

plugin = torchsmelt.Plugin()
plugin.add_dialect(ACME)
plugin.add_pass(FuseGates)
plugin.add_pass(LowerGates)
plugin.place("input", LowerGates())
