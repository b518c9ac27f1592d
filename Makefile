PYTHON ?= python3
BIN := .venv/bin
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4

.PHONY: demo test test-long lint benchmarks

demo: .venv/installed
	$(BIN)/edgepipe run manifests/inception_v3.yaml

test: .venv/installed-dev
	$(PYTEST) -m "not long" $(TESTS)

test-long: .venv/installed-dev
	$(PYTEST) -m "long and not alone" $(TESTS)
	$(PYTEST) -m alone --numprocesses 0

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed
