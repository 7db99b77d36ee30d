PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
DEMO := build/demo
INSTALL := $(BIN)/python infra/install.py --quiet --compile-bytecode --constraint constraints.txt --editable

.PHONY: install demo test lint bench

install: .venv/installed

$(BIN)/uv: .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt $(BIN)/uv
	$(INSTALL) '.[dev,boosters,postgres,spark]'
	touch $@ .venv/core

.venv/core: pyproject.toml constraints.txt $(BIN)/uv
	$(INSTALL) .
	touch $@

# A short search. The flow trains; `run` then finds its work up to date, and prints the leaderboard.
# The newest payments are kept out of training, and fill the desk's queue.
demo: .venv/core
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(BIN)/fraudops simulate -o $(DEMO)/transactions.csv --rows 20000 --fraud-rate 0.03
	head -n -500 $(DEMO)/transactions.csv > $(DEMO)/past.csv
	(head -n 1 $(DEMO)/transactions.csv; tail -n 500 $(DEMO)/transactions.csv) > $(DEMO)/new.csv
	$(BIN)/fraudops init $(DEMO) --data $(DEMO)/past.csv
	sed -i 's/trials: null/trials: 2/' $(DEMO)/params.yaml
	$(BIN)/python $(DEMO)/flows/train.py
	$(BIN)/fraudops -C $(DEMO) run
	$(BIN)/fraudops -C $(DEMO) alerts add $(DEMO)/new.csv
	@echo "The reviews are waiting. Open the desk with: $(BIN)/fraudops -C $(DEMO) desk"

test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs FRAUDOPS_DATA; docs/performance.md gives the options. The peers' pins conflict with ours, so
# they get environments of their own.
PEERS ?= build/peers
MONITORS ?= build/monitoring_peers

bench: install $(PEERS) $(MONITORS)
	@$(BIN)/python benchmarks/bench.py --peers $(PEERS)/bin/python --monitors $(MONITORS)/bin/python \
		$(if $(ONLY),--only $(ONLY)) $(if $(SEED),--seed $(SEED)) $(if $(SCALE),--scale $(SCALE)) \
		$(if $(FULL),--full) $(if $(RESUME),--resume)

build/peers build/monitoring_peers: build/%: benchmarks/%.txt
	$(PYTHON) -m venv --clear $@
	$@/bin/pip install --quiet --requirement $< || { rm -r $@; exit 1; }
	touch $@
