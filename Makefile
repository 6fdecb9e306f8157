# Each target sets up what it needs under .venv. Only Python 3.11 or later and Rust are assumed.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
# One environment for maturin and cargo, so that neither rebuilds what the other has built.
export VIRTUAL_ENV := $(VENV)
export PYO3_PYTHON := $(BIN)/python

.PHONY: build demo test lint format bench clean

build: $(VENV)/.has-build
	$(BIN)/maturin develop --release --locked --quiet

demo: build
	$(BIN)/python examples/demo.py

test: build $(VENV)/.has-test
	cargo test --locked --workspace --exclude anyshape-bindings
	$(BIN)/pytest

lint: build $(VENV)/.has-lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest anyshape._core

format: $(VENV)/.has-lint
	cargo fmt --all
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

bench: build
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/programs.py
	$(BIN)/python benches/contracts.py
	$(BIN)/python benches/named_arrays.py
	cargo bench --locked --workspace --exclude anyshape-bindings

clean:
	rm -rf $(VENV) target python/anyshape/_core*.so

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"
	touch $@

# Installs one of the dependency groups of pyproject.toml.
$(VENV)/.has-%: pyproject.toml $(VENV)/.created
	$(BIN)/pip install --quiet --group $*
	touch $@
