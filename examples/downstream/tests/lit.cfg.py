"""Configuration of lit, which supplies the global `config`."""

import os
import sysconfig
from pathlib import Path

import lit.formats

settings = globals()["config"]

settings.name = "smelt-acme"
settings.test_format = lit.formats.ShTest()
settings.suffixes = [".mlir"]
settings.test_source_root = str(Path(__file__).parent)
settings.test_exec_root = str(Path(__file__).parents[1] / "build" / "lit")
settings.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
settings.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
