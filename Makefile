PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# mypy needs the four source folders in the layout in which they are installed.
LAYOUT := build/layout

.PHONY: demo test lint format typecheck lit pytest downstream docs bytecode

demo: $(VENV)/.runtime-installed
	$(BIN)/smelt-opt examples/mlp.mlir --torch-function-to-torch-backend-pipeline
	$(BIN)/smelt-run examples/mlp.mlir --benchmark

test: lint typecheck lit pytest downstream

lint: $(VENV)/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

format: $(VENV)/.dev-installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

typecheck: $(VENV)/.dev-installed
	rm -rf $(LAYOUT)
	mkdir -p $(LAYOUT)/torchsmelt
	ln -s $(addprefix ../../../,$(wildcard compiler/*) dialects passes tools) $(LAYOUT)/torchsmelt
	MYPYPATH=$(LAYOUT) $(BIN)/mypy --strict -p torchsmelt

lit: $(VENV)/.dev-installed bytecode
	$(BIN)/lit --succinct --verbose tests/lit

pytest: $(VENV)/.dev-installed bytecode
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -ra

# Installed beside the environment, where its entry point cannot reach the other tests.
downstream: $(VENV)/.dev-installed bytecode
	rm -rf build/downstream
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --target build/downstream ./examples/downstream
	PYTHONPATH=$(CURDIR)/build/downstream $(BIN)/lit --succinct --verbose examples/downstream/tests

docs: $(VENV)/.runtime-installed
	$(BIN)/python scripts/generate_pass_reference.py

# The tests start hundreds of processes, and Python may have been told not to cache bytecode.
bytecode: | $(BIN)/python
	$(BIN)/python -m compileall -q compiler dialects passes tools

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $(VENV)/.runtime-installed $@
