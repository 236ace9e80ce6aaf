import os
import random
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from click.testing import CliRunner

from torchsmelt.tools import opt, run
from torchsmelt.tools.report.diff import diff_lines

MLP = (Path(__file__).parents[2] / "examples" / "mlp.mlir").read_text()
PLUGIN = f"--load-plugin={Path(__file__).with_name('faulty_plugin.py')}"
MARKUP = "<img src=x onerror=alert(1)>"
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def attributes(self, wanted):
        return [attributes for tag, attributes in self.tags if tag == wanted]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """smelt-run's page on a file whose name and contents look like markup."""
    folder = tmp_path_factory.mktemp("report")
    source, page = folder / f"{MARKUP}.mlir", folder / "page.html"
    static = MLP.replace("[?,4]", "[64,4]")
    source.write_text(static.replace("vtensor {\n", f'vtensor attributes {{a = "{MARKUP}"}} {{\n'))
    arguments = [str(source), "--no-fuse", "--report", str(page)]
    assert CliRunner().invoke(run.main, arguments, catch_exceptions=False).exit_code == 0
    return page


def changes(old, new):
    return [tuple(line) for line in diff_lines(old, new) if line.kind != "same"]


def test_renumbering_is_no_change():
    old = ["%0 = a", "%1 = b %0", "return %1"]
    assert changes(old, ["%0 = new", "%1 = a", "%2 = b %1", "return %2"]) == [("added", "%0 = new")]


def test_rewiring_is_a_change():
    old = ["func.func @f(%arg0, %arg1)", "%0 = sub %arg0, %arg1"]
    new = [old[0], "%0 = sub %arg1, %arg0"]
    assert changes(old, new) == [("removed", old[1]), ("added", new[1])]


@pytest.mark.parametrize("seed", range(3))
def test_a_long_diff_holds_both_texts_and_stays_small(seed):
    generator = random.Random(seed)
    old = [f"op{generator.randrange(200)}" for _ in range(3000)]
    new = [line for line in old if generator.random() > 0.05]
    new[1000:1000] = [f"new{i}" for i in range(600)]
    lines = list(diff_lines(old, new))
    assert [line.text for line in lines if line.kind != "added"] == old
    assert [line.text for line in lines if line.kind != "removed"] == new
    assert sum(line.kind == "same" for line in lines) > 0.85 * len(old)


def check_page(page):
    sections = [section["id"] for section in page.attributes("section")]
    assert sections == ["passes", "unknown", "memory", "kernel"]
    assert {"round 1", "the round as a whole", "torch-decompose-complex-ops", "memory-plan"} <= {
        *page.texts
    }
    assert any(re.match(r"-.*torch\.aten\.softmax", text) for text in page.texts)
    assert any(re.match(r"\+.*torch\.aten\.exp", text) for text in page.texts)
    first = page.texts.index("input")
    assert page.texts[first : first + 5] == ["input", "7", "0", "4", "4"]
    assert len(page.attributes("rect")) >= 2
    assert any("aten.linear" in text for text in page.texts[page.texts.index("GFLOP/s") :])

    assert sum(MARKUP in text for text in page.texts) >= 3
    assert not page.attributes("img") + page.attributes("script") + page.attributes("link")
    assert all(link["href"].startswith("#") for link in page.attributes("a"))


def test_the_page_is_whole_and_keeps_names_as_text(report):
    check_page(Page(report.read_text(encoding="utf-8")))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_chromium_shows_the_page(report, tmp_path):
    command = [CHROMIUM, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    command += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path}", "--enable-logging=stderr", "--dump-dom"]
    result = subprocess.run([*command, report.as_uri()], capture_output=True, timeout=120)
    check_page(Page(result.stdout.decode()))
    assert b"CONSOLE" not in result.stderr


def test_a_failed_run_is_reported_up_to_its_error(tmp_path):
    arguments = [PLUGIN, "--fixpoint=pipeline=torch-refine-types,refuse"]
    result = CliRunner().invoke(opt.main, [*arguments, f"--report={tmp_path}/p.html"], input=MLP)
    texts = Page((tmp_path / "p.html").read_text(encoding="utf-8")).texts
    assert result.exit_code == 1
    assert "torch-refine-types" in texts
    assert sum("torch.aten.linear: refused" in text for text in texts) == 1
