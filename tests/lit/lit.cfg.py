"""Configuration of lit, which supplies the global `config`."""

import os
import sysconfig
from pathlib import Path

import lit.formats

settings = globals()["config"]
root = Path(__file__).parents[2]

settings.name = "torchsmelt"
settings.test_format = lit.formats.ShTest(execute_external=False)
settings.suffixes = [".mlir"]
settings.excludes = ["Inputs"]
settings.test_source_root = str(root / "tests" / "lit")
settings.test_exec_root = str(root / "build" / "lit")
settings.substitutions.append(("%examples", str(root / "examples")))
settings.environment["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
settings.environment["XDG_CACHE_HOME"] = str(root / "build" / "lit" / "cache")

if (Path(sysconfig.get_path("scripts")) / "torch-mlir-opt").exists():
    settings.available_features.add("torch-mlir")
