"""torch-mlir-opt, the oracle for syntax."""

import platform
import shutil
import subprocess
import sysconfig

import pytest

TOOL = shutil.which("torch-mlir-opt", path=sysconfig.get_path("scripts"))
# Where the dev extra has it, a missing tool is a failure, so that CI cannot skip these tests.
needs_torch_mlir = pytest.mark.skipif(
    TOOL is None and (platform.system(), platform.machine()) != ("Linux", "x86_64"),
    reason="needs torch-mlir",
)


def printed_by_torch_mlir(text, *flags):
    assert TOOL, "torch-mlir-opt is missing: install the dev extra"
    result = subprocess.run([TOOL, *flags], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:2000]
    return result.stdout.removesuffix("\n")
