PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo

.PHONY: install demo test lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,boosters,postgres,spark]'
	touch $@

demo: install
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
