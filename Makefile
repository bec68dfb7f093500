PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# ppo.py needs PyTorch, and takes minutes.
EXAMPLES := $(filter-out ppo,$(basename $(notdir $(wildcard examples/*.py))))
SOURCES := $(shell find src -type f -not -path '*/__pycache__/*')

.DELETE_ON_ERROR:
.PHONY: demo test lint examples docs outputs tables check-install check-lowest

demo: $(VENV)/.installed
	$(BIN)/featwalk demo

# Two workers fill the cores, so the libraries' own threads would only wait for each other.
# Work stealing gives each a stretch of whole files, so a module's fixtures are made only once. The
# tests start many processes, which share one compilation of the source even if the shell forbids it.
test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each runs in a folder of its own, where the site's gallery finds what it printed and wrote.
examples: $(EXAMPLES:%=build/examples/%/output.txt)

build/examples/%/output.txt: examples/%.py $(SOURCES) $(VENV)/.installed-dev
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(@D) && "$(abspath $(BIN))/python" "$(CURDIR)/$<" >output.txt

docs: examples
	$(BIN)/mkdocs build --strict

outputs: $(VENV)/.installed-dev
	$(BIN)/python tests/manual.py

tables:
	$(PYTHON) benchmarks/publish.py

check-install: $(VENV)/.installed-dev
	bash .ci/check-install $(BIN)/python

check-lowest: $(VENV)/.installed-dev
	bash .ci/check-lowest $(BIN)/python

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
