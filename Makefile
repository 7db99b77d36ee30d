PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo

.PHONY: install demo test lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,boosters,postgres,spark]'
	touch $@

# A short search. The flow trains; `run` then finds its work up to date, and prints the leaderboard.
demo: install
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/fraudops simulate -o $(DEMO)/transactions.csv --rows 30000 --fraud-rate 0.03
	$(BIN)/fraudops init $(DEMO) --data $(DEMO)/transactions.csv
	sed -i 's/trials: null/trials: 3/' $(DEMO)/params.yaml
	$(BIN)/python $(DEMO)/flows/train.py
	$(BIN)/fraudops -C $(DEMO) run

test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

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
