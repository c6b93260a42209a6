# Each command sets up what it needs in .venv. It takes Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

# These need no Temporal server, but for the last, which runs a task from start to end.
QUICK := tests/model tests/values tests/sources/files tests/store tests/db/test_internals.py \
	tests/api/test_starts.py::test_a_wrong_call_is_named_and_stores_nothing tests/testing/test_kit.py
# These lean most on SQLAlchemy and psycopg.
OLDEST := $(addprefix tests/db/test_,internals.py select_parts.py column_flush.py set_based.py \
	ordered_flush.py hooked_flush.py raw_keys.py pipelined.py) tests/bulk/test_ways.py \
	tests/engine/test_sessions.py tests/engine/test_async_handlers.py tests/bulk/test_lists.py \
	tests/model tests/values

.PHONY: demo quick test test-long compiled oldest lint chaos bench

demo: .venv/corral
	$(BIN)/corral demo

quick: .venv/dev
	$(BIN)/pytest -q -n 2 -k "not postgresql" $(QUICK)

# Tests spend much of their time waiting, so two cores have room for more than two at a time.
test: compiled
	$(BIN)/pytest -n 4 --dist worksteal -m "not long" $(ARGS)

# Faults, installs, the Compose stack, browsers, the docs' code, the oracles at full length, and
# most other tests that take five seconds of processor time or more.
test-long: compiled
	$(BIN)/pytest -n 3 --dist worksteal -m long $(ARGS)

# The tests start hundreds of processes, which would each compile the source if Python may keep no
# bytecode.
compiled: .venv/dev
	$(BIN)/python -m compileall -q corral activities workflows starter tests

oldest: .venv-oldest/corral
	.venv-oldest/bin/pytest -n 3 --dist worksteal $(OLDEST)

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

.venv-oldest/corral: pyproject.toml constraints-oldest.txt
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet "pip>=25.1"
	.venv-oldest/bin/python -m pip install --quiet --constraint constraints-oldest.txt \
		--editable ".[offline,postgres,web]" --group test
	touch $@
