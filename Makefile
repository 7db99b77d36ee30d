PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo
INSTALL := $(BIN)/python infra/install.py --quiet --compile-bytecode --constraint constraints.txt --editable

.PHONY: install demo test lint bench

install: .venv/installed

$(BIN)/uv:
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev,boosters,postgres,spark]'
	touch $@ .venv/core

.venv/core: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	touch $@

demo: .venv/core
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/fraudops simulate -o $(DEMO)/transactions.csv --rows 40000 --fraud-rate 0.02
	$(BIN)/fraudops init $(DEMO) --data $(DEMO)/transactions.csv
	$(BIN)/python $(DEMO)/flows/train.py
	$(BIN)/fraudops -C $(DEMO) run

test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs FRAUDOPS_DATA. The peers get their own environment, as their pins conflict with ours.
bench: install
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet --requirement benchmarks/peers.txt
	$(BIN)/python benchmarks/automl.py --peers build/peers/bin/python
