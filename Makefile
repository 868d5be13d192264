PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# The one that goes with the pinned torch, for builds of it that bring none.
TRITON := triton==3.7.1; sys_platform == 'linux'

.PHONY: setup peers quickstart test lint benchmark

setup: .venv/.ready

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev]"
	touch $@

# Oracles for tests and rivals in benchmarks. The two models pin a torch that is years old.
peers: .venv/.peers

.venv/.peers: .venv/.ready
	$(INSTALL) datasets einops gluonts transformers
	$(BIN)/pip show torch | grep -q '^Requires:.*triton' || $(INSTALL) "$(TRITON)"
	$(INSTALL) --no-deps mantis-tsfm==1.1.0 momentfm==0.1.4
	touch $@

quickstart: setup
	$(BIN)/python train.py experiment=quickstart

test: setup
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/check_types.py

benchmark: peers
	$(BIN)/python -m scripts.benchmark
