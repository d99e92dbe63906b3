# Needs only Python 3.11+, git and make. All that it installs goes into .venv and .tools.

IS_RECENT = import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c '$(IS_RECENT)' 2>/dev/null && echo $$python && break; done)
BIN = .venv/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check
LOCK = $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--custom-compile-command 'make lock'

export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: help demo test lint bench lock dev

help:
	@echo 'make demo    a whole run on a sample repository, with no key and no cost'
	@echo 'make test    the tests; ARGS="tests/core -x" goes to pytest'
	@echo 'make lint    ruff, mypy and the import rules'
	@echo 'make bench   the benchmarks'
	@echo 'make lock    pin the dependencies of pyproject.toml; ARGS=--upgrade takes newer ones'
	@echo 'make dev     only the set-up that test and bench do first'

demo: .venv/runtime.stamp
	@$(BIN)/treadle demo $(ARGS)

test: dev
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: dev
	$(BIN)/python -m benchmarks $(ARGS)

lock: | $(BIN)/pip
	$(PIP) uv
	$(LOCK) $(ARGS) pyproject.toml --output-file requirements.lock
	$(LOCK) $(ARGS) pyproject.toml --extra dev --constraints requirements.lock --output-file requirements-dev.lock

dev: .venv/dev.stamp
	@$(BIN)/python scripts/install_tools.py temporal $(if $(filter Linux,$(shell uname)),bwrap,head sed)

$(BIN)/pip:
	$(if $(PYTHON),,$(error treadle needs Python 3.11 or newer. Name yours: make PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/runtime.stamp: requirements.lock pyproject.toml | $(BIN)/pip
	@echo 'Installing treadle into .venv ...' >&2
	@$(PIP) --require-hashes --requirement requirements.lock
	@$(PIP) --no-deps --editable .
	@touch $@

.venv/dev.stamp: requirements-dev.lock .venv/runtime.stamp
	@echo 'Installing the development tools into .venv ...' >&2
	@$(PIP) --require-hashes --requirement requirements-dev.lock
	@touch $@
