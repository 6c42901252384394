PYTHON ?= python3
BIN := .venv/bin

.PHONY: test test-versions image-test lint demo soak conformance
.PHONY: bench bench-sharing bench-failover bench-engine bench-gpu

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/installed
	@$(BIN)/python -m demo

# Options go in ARGS, as in: make bench ARGS='--nodes 500 --runs 1'
bench: .venv/installed
	@$(BIN)/python -m tests.benchmarks $(ARGS)

# As in: make conformance ARGS='--seed 100 --clusters 4'
conformance: .venv/installed
	@$(BIN)/python -m tests.conformance $(ARGS)

bench-sharing: .venv/installed
	@$(BIN)/python -m tests.benchmarks.sharing $(ARGS)

bench-failover: .venv/installed
	@$(BIN)/python -m tests.benchmarks.failover

bench-engine: .venv/installed
	@$(BIN)/python -m tests.benchmarks.engine $(ARGS)

bench-gpu: .venv/installed
	@$(BIN)/python -m tests.benchmarks.gpu_trace $(ARGS)

soak: .venv/installed
	@$(BIN)/python -m tests.soak $(ARGS)

# The differential test always uses 1.34.3, which is the oracle.
VERSIONS ?= 1.31 1.33 1.34
test-versions: .venv/installed
	@for version in $(VERSIONS); do echo "Kubernetes $$version"; \
		BERTH_SANDBOX_VERSION=$$version $(BIN)/pytest -n 2 --dist loadfile tests/e2e \
			--ignore tests/e2e/test_conformance.py || exit; done

# Needs root, buildah and mmdebstrap. To bootstrap the base again: make image-test ARGS=--cache-clear
image-test: .venv/installed
	$(BIN)/pytest tests/image --capture=no --timeout=1800 $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Berth needs Python 3.11 or newer, but $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)."; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	@echo "Installing Berth and its dependencies into .venv" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@
