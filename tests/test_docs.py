"""Every example in the README and the manual runs, and prints what the page shows.

Each page gets a folder of its own, with a copy of `examples/`. By its language, a block is:

- `python`: run in order with the page's other Python blocks, in one process;
- `pycon`: a doctest in that process;
- `console`: each `$` line is run by a shell, and must print the lines shown, in order, where
  `...` matches anything. It must succeed, unless those lines show an error;
- `mlir`: parsed;
- `sh`: not run, so it may only install, test or benchmark the project;
- `text`: not an example.

A block that begins with the comment `file: NAME` is written to that file instead.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import torchsmelt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_COMMENT = re.compile(r"(?://|#) file: (\S+)\n")
SETUP_COMMAND = re.compile(
    r"#|(pip|make|git|cd|source|\.) |python3? (-m (venv|pip) |(benchmarks|scripts|tests)/)"
)

# Runs the blocks that it is sent, so that they share globals but can alternate with commands.
INTERPRETER = """
import doctest, os, sys
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
scope = vars(sys.modules["__main__"])
for request in sys.stdin:
    language, code = eval(request)
    if language == "python":
        exec(code, scope)
    else:
        test = doctest.DocTestParser().get_doctest(code, scope, "page", None, 0)
        runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
        assert not runner.run(test, clear_globs=False).failed
        scope.update(test.globs)
    print("done", file=replies, flush=True)
"""


def run_console(block, folder, environment):
    assert block.startswith("$ ")
    for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = example.splitlines()
        result = subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        context = f"$ {command}\n{result.stdout}"
        assert result.returncode == any("error:" in line for line in shown), context
        printed = (line.strip() for line in result.stdout.splitlines())
        for line in (line.strip() for line in shown if line.strip() not in ("", "...")):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, got) for got in printed), f"no {line!r} in {context}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path}
    with subprocess.Popen(
        [sys.executable, "-c", INTERPRETER],
        cwd=tmp_path,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as python:
        for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
            if named := FILE_COMMENT.match(block):
                (tmp_path / named[1]).write_text(block, encoding="utf-8")
            elif language in ("python", "pycon"):
                print(ascii((language, block)), file=python.stdin, flush=True)
                assert python.stdout.readline() == "done\n", block
            elif language == "console":
                run_console(block, tmp_path, environment)
            elif language == "mlir":
                torchsmelt.parse(block)
            elif language == "sh":
                lines = block.replace("\\\n", "").splitlines()
                assert [line for line in lines if line and not SETUP_COMMAND.match(line)] == []
            else:
                assert language == "text", block


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
