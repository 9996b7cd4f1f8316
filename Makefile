PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MLINC := $(BIN)/mlinc
DEMO := data/generated
TICKET_LABELS := billing,delivery,login,damage

.PHONY: install demo test lint data bench reference clean
.DELETE_ON_ERROR:

install: $(VENV)/installed

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	touch $@

demo: install
	mkdir -p $(DEMO)
	$(MLINC) datasets generate classoverlap -o $(DEMO)/discs.arff
	$(MLINC) split --data $(DEMO)/discs.arff --train $(DEMO)/discs-train.arff --test $(DEMO)/discs-test.arff
	$(MLINC) remove-labels --rate 0.9 --data $(DEMO)/discs-train.arff -o $(DEMO)/partial.arff
	$(MLINC) train --data $(DEMO)/partial.arff -o $(DEMO)/auto.npz
	$(MLINC) train --data $(DEMO)/partial.arff --method mlknn -o $(DEMO)/mlknn.npz
	$(MLINC) infer --data $(DEMO)/partial.arff -o $(DEMO)/completed.arff
	$(MLINC) predict --data $(DEMO)/discs-test.arff --model $(DEMO)/auto.npz --format jsonl -o $(DEMO)/predictions.jsonl
	$(MLINC) evaluate --data $(DEMO)/discs-test.arff --model $(DEMO)/auto.npz
	$(MLINC) evaluate --data $(DEMO)/discs-test.arff --model $(DEMO)/auto.npz --json -o $(DEMO)/auto.json
	$(MLINC) evaluate --data $(DEMO)/discs-test.arff --model $(DEMO)/mlknn.npz --json -o $(DEMO)/mlknn.json
	$(MLINC) permutation-test $(DEMO)/auto.json $(DEMO)/mlknn.json
	$(MLINC) infer --data data/tickets/tickets.csv --labels $(TICKET_LABELS) -o $(DEMO)/tickets.csv
	$(MLINC) train --data data/tickets/tickets.csv --labels $(TICKET_LABELS) -o $(DEMO)/tickets.npz
	$(MLINC) evaluate --data data/tickets/new-tickets.csv --model $(DEMO)/tickets.npz

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

data: install
	$(MLINC) datasets fetch --all

bench: $(VENV)/installed-dev
	$(BIN)/python benchmarks/commands.py $(BENCH)
	$(BIN)/python benchmarks/library.py

reference: $(VENV)/installed-dev
	$(BIN)/python tests/command_reference.py > docs/commands.md

clean:
	rm -rf $(VENV) $(DEMO) build *.egg-info
