PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --only-binary :all: --constraint constraints.txt
DEMO_LLM ?= HuggingFaceTB/SmolLM2-135M-Instruct
# One thread for each xdist worker. The bytecode cache spares each subprocess compiling the source.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q --dist worksteal --doctest-modules

.PHONY: demo demo-papers docs test test-slow

demo: .venv/.installed
	$(BIN)/mindcast demo -o demo

# Installs PyTorch, and downloads DEMO_LLM.
demo-papers: .venv/.extras
	$(BIN)/mindcast demo -o demo-papers --papers --llm $(DEMO_LLM)

docs: .venv/.docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs build/docs
	@echo "Manual: build/docs/index.html"

test: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	POLARS_MAX_THREADS=1 $(PYTEST) -n auto -m "not slow" tests src

# Needs Chromium and PostgreSQL's server programs, and downloads a small language model. Polars keeps
# its threads here, so that the tests of determinism cover them.
test-slow: .venv/.development
	.ci/llm-setup
	$(PYTEST) -n 2 -m slow tests src

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --editable .
	touch $@

.venv/.extras: .venv/.installed
	$(INSTALL) --editable ".[llm,adapt]"
	touch $@

.venv/.docs: .venv/.installed
	$(INSTALL) --group docs
	touch $@

.venv/.development: .venv/.installed
	$(INSTALL) --editable ".[llm,adapt,cluster,postgres]" --group dev
	touch $@ .venv/.extras .venv/.docs
