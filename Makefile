PYTHON ?= python3
BIN := .venv/bin

.PHONY: test test-quick test-upgrade test-versions image-test test-cluster lint demo soak conformance record-release
.PHONY: judge agreement
.PHONY: bench bench-sharing bench-failover bench-engine bench-growth bench-gpu bench-queues bench-moves bench-drains
.PHONY: release wheel chart image

# GOGC has the control plane spend memory instead of CPU. A third worker keeps two cores busy while tests wait.
test: lint
	GOGC=400 $(BIN)/pytest -n 3 --dist loadfile

SLOW := model run_command credentials properties effort bad_files python_plugins
test-quick: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/pytest -n 2 -q tests/unit $(SLOW:%=--ignore tests/unit/test_%.py) $(ARGS)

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

# As in: make judge ARGS='--seed 20000 --scenes 500'
judge: .venv/installed
	@$(BIN)/python -m tests.judge $(ARGS)

agreement: .venv/installed
	@$(BIN)/python -m tests.judge.agreement $(ARGS)

# Needs the git history, for the last release's source.
test-upgrade: .venv/installed
	$(BIN)/pytest tests/upgrade $(ARGS)

# Records the commit that tests/support/release.py names.
record-release: .venv/installed
	@$(BIN)/python -m tests.compatibility

bench-sharing: .venv/installed
	@$(BIN)/python -m tests.benchmarks.sharing $(ARGS)

bench-failover: .venv/installed
	@$(BIN)/python -m tests.benchmarks.failover

bench-engine: .venv/installed
	@$(BIN)/python -m tests.benchmarks.engine $(ARGS)

bench-growth: .venv/installed
	@$(BIN)/python -m tests.benchmarks.growth_planner $(ARGS)

bench-gpu: .venv/installed
	@$(BIN)/python -m tests.benchmarks.gpu_trace $(ARGS)

bench-queues: .venv/installed
	@$(BIN)/python -m tests.benchmarks.queues $(ARGS)

bench-moves: .venv/installed
	@$(BIN)/python -m tests.benchmarks.rebalancing $(ARGS)

bench-drains: .venv/installed
	@$(BIN)/python -m tests.benchmarks.drains $(ARGS)

soak: .venv/installed
	@$(BIN)/python -m tests.soak $(ARGS)

# The differential test always uses 1.34.3, which is the oracle.
VERSIONS ?= 1.31 1.33 1.34
test-versions: .venv/installed
	@for version in $(VERSIONS); do echo "Kubernetes $$version"; \
		BERTH_SANDBOX_VERSION=$$version $(BIN)/pytest -n 2 --dist loadfile tests/e2e tests/soak \
			|| exit; done

# Needs root, buildah and mmdebstrap. To bootstrap the base again: make image-test ARGS=--cache-clear
image-test: .venv/installed
	$(BIN)/pytest tests/image --capture=no --timeout=1800 $(ARGS)

# Needs root and QEMU: see docs/testing.md. Its tests run in order, so the first failure ends it.
test-cluster: .venv/installed
	$(BIN)/pytest tests/cluster --capture=no --verbose --exitfirst --timeout=3600 $(ARGS)

# As in: make release IMAGE=registry.example.com/berth. ARGS go to the image's builder.
RELEASE := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' pyproject.toml)
DIST ?= dist
IMAGE ?= localhost/berth
BUILDER ?= docker
release: wheel chart image

wheel: .venv/installed
	$(BIN)/python -m hatchling build --target wheel --directory $(DIST)

chart: .venv/installed
	"$$($(BIN)/python -m tests.support.helm)" package charts/berth --destination $(DIST) \
		--version $(RELEASE) --app-version $(RELEASE)

image:
	$(BUILDER) build --tag $(IMAGE):$(RELEASE) --label org.opencontainers.image.version=$(RELEASE) $(ARGS) .

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Berth needs Python 3.11 or newer, but $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)."; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	@echo "Installing Berth and its dependencies into .venv" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@# As an installed copy has it. Where Python may not write bytecode, every start would compile it again.
	@$(BIN)/python -m compileall -q operator
	@touch $@
