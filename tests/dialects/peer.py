"""torch-mlir-opt, the oracle for syntax."""

import shutil
import subprocess
import sysconfig

import pytest

TOOL = shutil.which("torch-mlir-opt", path=sysconfig.get_path("scripts"))
needs_torch_mlir = pytest.mark.skipif(TOOL is None, reason="needs torch-mlir, of the peers extra")


def printed_by_torch_mlir(text, *flags):
    result = subprocess.run([TOOL, *flags], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[:2000]
    return result.stdout.removesuffix("\n")
