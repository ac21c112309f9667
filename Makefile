PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint bench chaos

demo: $(VENV)/.demo
	@$(BIN)/python examples/flights.py

test: $(VENV)/.test
	$(BIN)/streamer compile
	$(BIN)/pytest -n 2 --dist loadfile $(TESTS)

lint: $(VENV)/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks.pipeline

chaos: $(VENV)/.test
	$(BIN)/python -m benchmarks.chaos

# Installs the package with the extra that the target names.
$(VENV)/.demo $(VENV)/.test: $(VENV)/.%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
