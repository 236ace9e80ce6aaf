"""Compiling works from any thread, across a fork and without POSIX, and leaves no trace."""

import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from buffer_programs import ADD_TWICE, compiled

import torchsmelt
from torchsmelt.dialects.core.caching import collector_paused

MLP = Path(__file__).parents[2] / "examples" / "mlp.mlir"
ONES = np.ones((1, 4), np.float32)


def printed_by(script, folder):
    command = [sys.executable, "-c", script, MLP]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout + ended.stderr


def test_compiling_after_the_main_thread_has_ended(tmp_path):
    script = """if True:
        import sys, threading, torchsmelt
        def serve():
            threading.main_thread().join()
            torchsmelt.compile(sys.argv[1], cache_dir="cache").save("mlp.smelt")
            print(torchsmelt.load("mlp.smelt"))
        threading.Thread(target=serve).start()
    """
    assert printed_by(script, tmp_path) == "<torchsmelt.Program(x: float32[x.shape[0], 4])>\n"


def test_compiling_where_no_thread_can_start(monkeypatch, tmp_path):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert compiled(ADD_TWICE, cache_dir=tmp_path)(ONES, ONES).tolist() == [[3] * 4]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system cannot fork")
def test_a_child_forked_in_the_middle_of_a_compile_can_compile(tmp_path):
    script = """if True:
        import faulthandler, gc, os, sys, threading, time
        from torchsmelt import compile
        importing = threading.Event()
        class SlowImport:
            def find_spec(name, *_):
                if name.startswith("torchsmelt.passes.") and not importing.is_set():
                    importing.set()
                    time.sleep(0.3)
        sys.meta_path.insert(0, SlowImport)
        threading.Thread(target=compile, args=sys.argv[1:], kwargs={"cache_dir": False}).start()
        importing.wait()
        if not os.fork():
            faulthandler.dump_traceback_later(120, exit=True)
            was_collecting = gc.isenabled()
            print(was_collecting, bool(compile(sys.argv[1], cache_dir=False)), flush=True)
            os._exit(0)
        os.wait()
    """
    assert printed_by(script, tmp_path).startswith("True True\n")


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_collector_is_left_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        first, second = collector_paused(), collector_paused()
        for step in (first.__enter__, second.__enter__):
            step()
        for overlapping in (first, second):
            overlapping.__exit__(None, None, None)
        with pytest.raises(torchsmelt.CompileError):
            compiled(ADD_TWICE, function="missing")
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


WITHOUT_POSIX = """if True:
    import mmap, os, signal, sys, time
    # These libraries have code of their own for Windows.
    import click, numpy, platformdirs, shutil, tempfile, uuid, {libraries}
    for name in ("fcntl", "grp", "pwd", "resource", "termios", "tty", "pty", "syslog"):
        sys.modules[name] = None
    hidden = {{
        os: "fork register_at_fork pread pwrite get*id getpgrp sched_* sysconf uname fchmod chown"
            " fdatasync posix_* mkfifo killpg wait wait3 wait4 statvfs lockf sendfile memfd_create"
            " copy_file_range getloadavg O_CLOEXEC O_TMPFILE O_NOFOLLOW O_NONBLOCK RTLD_* EX_*",
        mmap: "MADV_* MAP_* PROT_*",
        signal: "SIGPIPE SIGKILL SIGALRM SIGHUP SIGUSR* alarm setitimer pthread_* pause",
        time: "clock_* CLOCK_* tzset",
    }}
    import fnmatch
    for module, patterns in hidden.items():
        for name in {{n for p in patterns.split() for n in fnmatch.filter(dir(module), p)}}:
            if name not in ("getpid", "getppid"):
                delattr(module, name)
    tempfile._O_TMPFILE_WORKS = False

    def command(name, *arguments):
        try:
            __import__(f"torchsmelt.tools.{{name}}", fromlist=["main"]).main(arguments)
        except SystemExit as end:
            assert end.code == 0
    import torchsmelt
"""


def test_the_tools_and_the_pass_manager_need_no_posix(tmp_path):
    script = """
    import torch
    torch.export.save(torch.export.export(torch.nn.Linear(16, 16), (torch.ones(16),)), "a.pt2")
    for name in torchsmelt.__all__:
        getattr(torchsmelt, name)
    command("importer", "a.pt2", "-o", "a.mlir", "--weights", "a.safetensors")
    lower = "torch-function-to-torch-backend-pipeline", "torch-backend-to-loops-pipeline"
    flags = [f"--{name}" for name in lower]
    command("opt", "a.mlir", "--weights=a.safetensors", *flags, "-o", "b.mlir", "--report=a.html")
    torchsmelt.PassManager(lower).run(module := torchsmelt.parse_file(sys.argv[1]))
    print("loop.launch" in torchsmelt.to_text(module), "loop.launch" in open("b.mlir").read())
    """
    libraries = "numba, torch._dynamo, torch.utils._filelock, torch.export.pt2_archive._package"
    assert printed_by(WITHOUT_POSIX.format(libraries=libraries) + script, tmp_path) == "True True\n"


def test_compiling_caching_and_saving_need_no_posix(tmp_path):
    script = """
    import pickle
    with open("large.mlir", "w") as file:
        file.write(open(sys.argv[1]).read() + "// padding\\n" * 500_000)
    for _ in range(2):
        program = torchsmelt.compile("large.mlir", cache_dir="cache", backend="numba")
    program.save("mlp.smelt")
    loaded = torchsmelt.load("mlp.smelt", backend="numba")
    for each in (program, loaded, pickle.loads(pickle.dumps(program))):
        print(each(numpy.ones((3, 4), "f4")).sum().round(3))
    """
    assert printed_by(WITHOUT_POSIX.format(libraries="numba") + script, tmp_path) == "3.0\n" * 3
