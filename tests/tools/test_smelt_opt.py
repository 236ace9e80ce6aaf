"""smelt-opt as a process: how it fails, and what it leaves behind."""

import os
import re
import select
import shlex
import signal
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from torchsmelt.tools import opt, run

SMELT_OPT = Path(sysconfig.get_path("scripts"), "smelt-opt")
PLUGIN = f"--load-plugin={Path(__file__).with_name('faulty_plugin.py')}"
PROGRAM = """func.func @f(%x: !torch.int) -> !torch.int {
  %one = torch.constant.int 1
  %two = torch.aten.add.int %one, %one : !torch.int, !torch.int -> !torch.int
  %y = torch.aten.sub.int %x, %two : !torch.int, !torch.int -> !torch.int
  return %y : !torch.int
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("in.mlir").write_text(PROGRAM)
    return tmp_path


def smelt_opt(*arguments, input=None):
    return CliRunner().invoke(opt.main, arguments, input=input, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mlir"], "smelt-opt: error: missing.mlir: No such file"),
        (["."], "Is a directory"),
        (["in.mlir", "in.mlir"], "extra argument"),
        (["in.mlir", "--cse=x=1"], "cse: no option 'x'"),
        (["in.mlir", "--pass-pipeline=any(cse"], "missing ')'"),
        (["in.mlir", "--mlir-print-ir-after=cse,cze"], "did you mean 'cse'?"),
        (["in.mlir", "--mlir-timing=perhaps"], "takes true or false"),
        (["in.mlir", "--mlir-elide-elementsattrs-if-larger=-1"], "not in the range"),
        (["in.mlir", "--weights=missing.safetensors"], "missing.safetensors"),
        (["in.mlir", "--load-plugin=missing.py"], "missing.py: No such file"),
        (["in.mlir", "--load-plugin=in.mlir"], "in.mlir:1:"),
        (["in.mlir", f"--load-plugin={os.devnull}"], "defines no plug-in"),
        (["in.mlir", PLUGIN, "--refuse"], "in.mlir:3:10: error: torch.aten.add.int: refused"),
        (["in.mlir", PLUGIN, "--refuse", "--verify-diagnostics"], "unexpected error"),
        (["in.mlir", "--report=missing/page.html"], "missing/page.html: No such file"),
        (["--split-input-file"], "<stdin>:8:"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_the_output_alone(arguments, message, folder):
    Path("out.mlir").write_text("precious")
    result = smelt_opt(*arguments, "-o", "out.mlir", input=f"{PROGRAM}// -----\nnonsense")
    assert result.exit_code == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert Path("out.mlir").read_text() == "precious"
    assert sorted(path.name for path in folder.iterdir()) == ["in.mlir", "out.mlir"]


def test_the_output_may_replace_the_input_through_a_link():
    Path("in.mlir").chmod(0o640)
    Path("é link.mlir").symlink_to("in.mlir")
    assert smelt_opt("é link.mlir", "-canonicalize", "-o=é link.mlir").exit_code == 0
    assert "torch.constant.int 2" in Path("in.mlir").read_text()
    assert Path("é link.mlir").is_symlink()
    assert Path("in.mlir").stat().st_mode & 0o777 == 0o640


def test_an_expected_error_of_a_pass_is_a_success():
    text = PROGRAM.replace("  %two", "  // expected-error @below {{refused}}\n  %two")
    result = smelt_opt(PLUGIN, "-refuse", "-verify-diagnostics", "-", input=text)
    assert (result.exit_code, result.output) == (0, "")


def test_the_ir_is_dumped_once_after_a_failure():
    flags = ["-cse", "-fixpoint=pipeline=refuse", "-mlir-print-ir-after-failure"]
    result = smelt_opt("in.mlir", PLUGIN, *flags)
    assert re.findall("IR Dump (.*) //", result.stderr)[0].startswith("After refuse Failed")
    assert result.stderr.count("IR Dump") == 1


def test_help_lists_the_passes_of_a_plugin():
    assert "--swap-subtraction" in smelt_opt(PLUGIN, "--help").stdout


def reproducer_command(result):
    return shlex.split(re.search("run it with: smelt-opt (.*)", result.stderr)[1])


@pytest.mark.parametrize(
    ("culprit", "status", "message"),
    [
        ("crash", 70, "crash crashed: ZeroDivisionError"),
        ("drop-return", 1, "drop-return left invalid"),
    ],
)
def test_an_internal_error_writes_a_reproducer_that_fails_alike(culprit, status, message):
    result = smelt_opt(PLUGIN, "-canonicalize", f"-{culprit}", "-symbol-dce", input=PROGRAM)
    assert result.exit_code == status
    assert f"smelt-opt: internal error: {message}" in result.stderr

    command = reproducer_command(result)
    assert command[-1] == f"--pass-pipeline=builtin.module({culprit})"
    reproducer = Path(command[0]).read_text()
    assert reproducer.startswith("// RUN: smelt-opt %s --load-plugin=")
    assert "torch.constant.int 2" in reproducer
    assert message in smelt_opt(*command).stderr


def test_smelt_run_writes_a_reproducer_too():
    tensor = "!torch.vtensor<[2],f32>"
    Path("in.mlir").write_text(
        f"func.func @f(%x: {tensor}) -> {tensor} {{\n"
        f"%y = torch.aten.erfinv %x : {tensor} -> {tensor}\nreturn %y : {tensor}\n}}"
    )
    result = CliRunner().invoke(run.main, ["in.mlir", PLUGIN])
    assert result.exit_code == 70
    assert "canonicalize crashed" in smelt_opt(*reproducer_command(result)).stderr


def test_ctrl_c_ends_quietly(folder):
    result = subprocess.run(
        [SMELT_OPT, "in.mlir", PLUGIN, "--interrupt", "-o", "out.mlir"],
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (result.returncode, result.stdout, result.stderr) == (130, b"", b"")
    assert [path.name for path in folder.iterdir()] == ["in.mlir"]


def run_into(stdout, *arguments):
    buffered = {**os.environ, "PYTHONUNBUFFERED": ""}
    result = subprocess.run(
        [SMELT_OPT, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True, env=buffered
    )
    return result.returncode, result.stderr


@pytest.mark.parametrize("argument", ["in.mlir", "--version"])
def test_a_closed_pipe_ends_quietly(argument):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert run_into(pipe, argument) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_message():
    with Path("/dev/full").open("wb") as disk:
        assert run_into(disk, "in.mlir") == (1, "smelt-opt: error: No space left on device\n")


def test_standard_output_by_name_is_written_to_and_not_replaced():
    with Path("in.mlir").open("ab") as log:
        assert run_into(log, "in.mlir", "-o", "/dev/stdout") == (0, "")
    assert Path("in.mlir").read_text().startswith(f"{PROGRAM}module {{")


def test_long_work_shows_progress_on_a_terminal_and_nothing_on_a_pipe():
    screen, terminal = os.openpty()
    command = [SMELT_OPT, "in.mlir", PLUGIN, "--wait-for-input", "-o", os.devnull]
    piped = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    watched = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal)
    shown = b""
    while shown.count(b"wait-for-input") < 3 and select.select([screen], [], [], 60)[0]:
        shown += os.read(screen, 4096)
    watched.communicate()
    while select.select([screen], [], [], 0.2)[0]:
        shown += os.read(screen, 4096)
    assert piped.communicate()[1] == b""
    assert re.search(rb"\[\d+ s\] wait-for-input", shown)
    assert b"[1 s]" not in shown
    assert shown.endswith(b"\r\x1b[K")
