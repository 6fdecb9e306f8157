# Each target sets up what it needs under .venv. Only Python 3.11 or later and Rust are assumed.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
TOOLS := $(CURDIR)/target/tools
FUZZING ?= -max_total_time=120 -timeout=5
# One environment for maturin and cargo, so that neither rebuilds what the other has built.
export VIRTUAL_ENV := $(VENV)
export PYO3_PYTHON := $(BIN)/python

.PHONY: build demo test lint format bench clean
.PHONY: wheel test-install test-versions test-pyright lint-workflow fuzz valgrind

build: $(VENV)/.has-build
	$(BIN)/maturin develop --release --locked --quiet

demo: build
	$(BIN)/python examples/demo.py

test: build $(VENV)/.has-test
	cargo test --locked --workspace --exclude anyshape-bindings
	$(BIN)/pytest --numprocesses 2

lint: build $(VENV)/.has-lint
	cargo fmt --all --check
	rustfmt --edition 2024 --check fuzz/src/*.rs
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest anyshape._core

format: $(VENV)/.has-lint
	cargo fmt --all
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

bench: build
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/programs.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/gradients.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/derivatives.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/loops.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/overheads.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/products.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/schedules.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/tracing.py
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benches/vocabulary.py
	$(BIN)/python benches/slow_paths.py
	$(BIN)/python benches/contracts.py
	$(BIN)/python benches/named_arrays.py
	$(BIN)/python benches/type_checks.py
	cargo bench --locked --workspace --exclude anyshape-bindings

clean:
	rm -rf $(VENV) dist target python/anyshape/_core*.so

# The targets below run before a release, outside CI. CONTRIBUTING.md says what each needs.

# Zig links against an old glibc, so that the wheel runs on older systems than this one.
wheel: $(VENV)/.has-wheel
	rm -rf dist
	PATH=$(BIN):$$PATH maturin build --release --locked --zig --compatibility manylinux_2_28 --out dist
	$(BIN)/maturin sdist --out dist
	test "$$(wc -c < dist/$$(ls dist | grep '\.whl$$'))" -lt 8000000

test-install: wheel
	PYTHON=$(PYTHON) scripts/check_install.sh $(CURDIR)/dist/* git+file://$(CURDIR)

test-versions: test-python-3.11 test-python-3.14
test-python-3.11: NUMPY := numpy==2.0.*
test-python-3.14: NUMPY := numpy
test-python-%:
	micromamba create --quiet --yes --prefix $(TOOLS)/$* --channel conda-forge python=$* pip
	env -u VIRTUAL_ENV -u PYO3_PYTHON CARGO_TARGET_DIR=$(TOOLS)/build \
		$(TOOLS)/$*/bin/python -m pip install --quiet --group test '$(NUMPY)' .
	$(TOOLS)/$*/bin/python -m pytest --numprocesses 2

test-pyright: build $(VENV)/.has-test
	micromamba create --quiet --yes --prefix $(TOOLS)/pyright --channel conda-forge pyright 'nodejs>=20'
	PATH=$(TOOLS)/pyright/bin:$$PATH $(BIN)/pytest tests/names/test_typing.py

lint-workflow:
	micromamba create --quiet --yes --prefix $(TOOLS)/actionlint --channel conda-forge actionlint
	$(TOOLS)/actionlint/bin/actionlint

# With no sanitizer, this needs no nightly compiler. The parsers are safe Rust.
fuzz: build $(VENV)/.has-fuzz
	cargo fuzz run --sanitizer none notation -- -dict=fuzz/notation.dict $(FUZZING)
	$(BIN)/python fuzz/seed.py
	cargo fuzz run --sanitizer none graph_text -- -dict=fuzz/graph.dict $(FUZZING)
	cargo fuzz run --sanitizer none saved_file -- -dict=fuzz/graph.dict $(FUZZING)
	$(BIN)/python fuzz/pickled_state.py -artifact_prefix=fuzz/artifacts/ $(FUZZING)

# Valgrind has no floating-point flags, and does not follow child processes.
valgrind: build $(VENV)/.has-test
	PYTHONMALLOC=malloc ANYSHAPE_TEST_PROGRAMS=60 \
		valgrind --quiet --error-exitcode=1 --undef-value-errors=no --suppressions=scripts/valgrind.supp \
		$(BIN)/python -m pytest tests/jit/test_executor.py tests/jit/test_gathers.py \
		tests/jit/test_rolls.py tests/jit/test_random_programs.py \
		-k 'not warn and not cannot_be_had and not other_threads'
	PYTHONMALLOC=malloc valgrind --quiet --error-exitcode=1 --undef-value-errors=no --smc-check=all-non-file \
		--suppressions=scripts/valgrind.supp $(BIN)/python scripts/run_loops.py

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"
	touch $@

# Installs one of the dependency groups of pyproject.toml.
$(VENV)/.has-%: pyproject.toml $(VENV)/.created
	$(BIN)/pip install --quiet --group $*
	touch $@
