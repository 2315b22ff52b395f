PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint ui bench

run: $(VENV)/installed
	$(BIN)/event-panel run $(RECIPE)

ui: $(VENV)/installed
	$(BIN)/event-panel ui $(RECIPE)

# Three processes even on two cores, since the tests of the daemon mostly wait.
test: lint
	$(BIN)/pytest -n 3 --dist loadgroup

bench: $(VENV)/installed .venv-bench/installed
	$(BIN)/python -m benchmarks $(PARTS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# The packages to compare with get an environment of their own, with the same versions of the libraries that all use.
.venv-bench/installed:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet $$(grep -iE '^(numpy|pandas|torch)==' constraints.txt) pyqlib==0.9.7 eventstudy==0.1a12 statsmodels
	.venv-bench/bin/pip install --quiet --no-deps eventstudystatistics==1.0.0
	.venv-bench/bin/pip install --quiet event-study-toolkit==1.0.0
	touch $@
