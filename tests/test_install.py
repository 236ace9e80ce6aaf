"""The project works once installed: from a wheel or a git URL, elsewhere, and without torch."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
INSTALLED_AS = {
    "compiler": "torchsmelt",
    "dialects": "torchsmelt/dialects",
    "passes": "torchsmelt/passes",
    "tools": "torchsmelt/tools",
}
# The test environment supplies setuptools and the dependencies, so nothing is downloaded.
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def runtime_distributions(name):
    for requirement in map(Requirement, distribution(name).requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield distribution(requirement.name)
            yield from runtime_distributions(requirement.name)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository with a copy of the sources, so that building leaves ours alone."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in INSTALLED_AS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    run("git", *identity, "commit", "--no-verify", "--no-gpg-sign", "-m", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, checkout)
    return next(folder.glob("*.whl"))


def install_alone(source, folder):
    """Make an environment with only the project and what it requires; return its scripts."""
    venv.create(folder, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    for required in runtime_distributions("torchsmelt"):
        for name in {file.parts[0] for file in required.files} - {"..", "__pycache__"}:
            if not (link := Path(paths["purelib"], name)).exists():
                link.symlink_to(required.locate_file(name))
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, source)
    scripts = Path(paths["scripts"])
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
    run(*pip, "install", *OFFLINE, "--no-compile", *folder.glob("*.whl"))
    return scripts


def test_the_wheel_holds_every_source_file_and_nothing_else(checkout, wheel):
    sources = {
        f"{package}/{path.relative_to(checkout / folder).as_posix()}"
        for folder, package in INSTALLED_AS.items()
        for path in (checkout / folder).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.whole)])
def test_the_example_runs_elsewhere_without_torch(origin, checkout, wheel, tmp_path):
    source = wheel if origin == "wheel" else f"git+{checkout.as_uri()}"
    scripts = install_alone(source, tmp_path / "environment")
    shutil.copy(ROOT / "examples" / "mlp.mlir", tmp_path)

    probe = "import torchsmelt as s, importlib.util as u; print(u.find_spec('torch'), s.__file__)"
    assert run(scripts / "python", "-c", probe, cwd=tmp_path).startswith(f"None {tmp_path}")
    pipeline = "--torch-function-to-torch-backend-pipeline"
    optimized = run(scripts / "smelt-opt", "mlp.mlir", pipeline, cwd=tmp_path)
    assert "-> !torch.vtensor<[?,2],f32> {" in optimized
    run(scripts / "smelt-run", "mlp.mlir", "--output", "out.npz", cwd=tmp_path)
    check = "import numpy; print(numpy.allclose(numpy.load('out.npz')['arr_0'].sum(1), 1))"
    assert run(scripts / "python", "-c", check, cwd=tmp_path) == "True\n"
