# Each command sets up what it needs in .venv. It takes Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint chaos bench

demo: .venv/corral
	$(BIN)/corral demo

test: .venv/dev
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy tests/typing/api.py
	$(BIN)/lint-imports

chaos: .venv/dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/pip:
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=25.1"
	touch $@

.venv/corral: .venv/pip pyproject.toml constraints.txt
	$(INSTALL) --editable ".[offline,postgres,web]"
	touch $@

.venv/dev: .venv/corral
	$(INSTALL) --group dev
	touch $@

.venv/bench: .venv/corral benchmarks/requirements.txt
	$(INSTALL) --requirement benchmarks/requirements.txt
	touch $@
