PYTHON ?= python3
SEED ?= 1
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check
AISDK := .venv-aisdk

.PHONY: demo test test-slow test-aisdk test-live lint record baseline reference chaos bench

demo: .venv/core-installed
	$(BIN)/perdure demo

test: .venv/dev-installed
	$(BIN)/pytest -n 3 -m "not slow"

test-slow: .venv/dev-installed
	$(BIN)/pytest -n 3 -m slow

# The AI SDK needs Python 3.12, so it has an environment of its own.
test-aisdk: $(AISDK)/installed
	$(AISDK)/bin/pytest -n 3 tests/providers -k aisdk
	$(AISDK)/bin/mypy --cache-dir $(AISDK)/mypy-cache --package perdure.providers.aisdk

# It downloads llama.cpp and a small model, unless a vendor's key is set. See CONTRIBUTING.md.
test-live: .venv/live-installed
	$(BIN)/pytest -rs tests/live

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# See CONTRIBUTING.md.
record: .venv/dev-installed
	PYTHONPATH=tests $(BIN)/python -m compatibility.record $(LABEL)

baseline: .venv/dev-installed
	PYTHONPATH=tests $(BIN)/python -m compatibility.surfaces

reference: .venv/dev-installed
	PYTHONPATH=tests $(BIN)/python -m reference

chaos: .venv/dev-installed
	$(BIN)/python -m chaos --seed $(SEED)

bench: .venv/bench-installed .venv-bench-openai-agents/installed .venv-bench-pydantic-ai/installed
	$(BIN)/python -m benchmarks $(BENCH)

# Environments. Each is installed on first use, and again when its requirements change.

.venv/core-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(INSTALL) --editable .
	@touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(INSTALL) --editable '.[dev]'
	@touch $@ .venv/core-installed

.venv/live-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(INSTALL) --editable '.[live]'
	@touch $@

.venv/bench-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python $(INSTALL) --editable '.[bench]'
	@touch $@

.venv-bench-%/installed: benchmarks/peers/%.txt | $(BIN)/pip
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --requirement $<
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Perdure needs Python 3.11 or later, but $(PYTHON) is: $$($(PYTHON) --version 2>&1)"; \
		echo "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv .venv

$(AISDK)/installed: pyproject.toml | $(AISDK)/bin/python
	$(AISDK)/bin/python $(INSTALL) --editable '.[dev,aisdk]'
	@touch $@

$(AISDK)/bin/python:
	if python3.12 -c '' 2>/dev/null; then python3.12 -m venv $(AISDK); \
	else micromamba create --yes --quiet --prefix $(CURDIR)/$(AISDK) --channel conda-forge python=3.12 pip; fi
