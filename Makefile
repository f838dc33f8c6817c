PYTHON ?= python3
BIN := .venv/bin

SANDBOX := $(CURDIR)/.sandbox

# Without saved bytecode, every test worker would compile the source and the tests again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test test-long test-windows test-windows-short tools lint specs picture bench conformance record

# The starter profile on a private pi. The agent directory, launcher, state and downloads all stay in the sandbox.
demo: .venv/product
	@XDG_STATE_HOME="$(SANDBOX)/state" XDG_DATA_HOME="$(SANDBOX)/data" XDG_CACHE_HOME="$(SANDBOX)/cache" \
	npm_config_cache="$(SANDBOX)/cache/npm" RECONCILE_PI= PATH="$(SANDBOX)/bin:$$PATH" \
	$(BIN)/reconcile --yes --agent-dir "$(SANDBOX)/agent" -f examples/starter/pi.yaml -f examples/starter/sandbox.yaml
	@echo
	@echo "Start this pi with:  .sandbox/bin/pi"
	@echo "List its models:     .sandbox/bin/pi --list-models"

# The tests that need no pi, npm, Ansible or download.
quick: .venv/dev
	$(BIN)/pytest -q -n auto --dist worksteal -m "not real_tools"

# The downloads begin at once, so that few tests wait for one. One that fails here fails again in its test, and says why.
test: .venv/dev
	$(BIN)/python -m tests.support.tools >/dev/null 2>&1 & \
	$(BIN)/pytest -q -n auto --dist worksteal; status=$$?; wait; exit $$status

# The same tests with every seed, kill point and repeat, and with the oldest pi also where the releases do not differ.
test-long: .venv/dev
	PYTEST_ALL_CASES=1 $(BIN)/pytest -q -n auto --dist worksteal

# Windows builds of Python, Node and pi under Wine. The first run installs Wine with apt, and the rest into .cache/.
WINE_PYTEST := $(BIN)/python -m tests.support.wine
FOR_WINDOWS := tests/windows --confcutdir=tests/windows --ignore=tests/windows/real

test-windows: .venv/dev
	$(BIN)/pytest -q tests/wine/test_round_trip.py
	$(WINE_PYTEST) $(FOR_WINDOWS)
	$(WINE_PYTEST) @tests/windows/portable.txt

test-windows-short: .venv/dev
	$(WINE_PYTEST) $(FOR_WINDOWS) -m short

# The tests fetch their tools as they need them. This fetches the slowest ones ahead, side by side.
tools: .venv/dev
	$(BIN)/python -m tests.support.tools

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/windows --follow-imports silent reconciler/system/windows*.py
	$(BIN)/lint-imports

# Our model of pi against the loaders of any release: make conformance PI=1.3.0 SEEDS=5000
conformance: .venv/dev
	$(BIN)/python -m tests.conformance $(PI) $(if $(SEEDS),--seeds $(SEEDS))

# Add a release to what a run without pi knows of it: make record PI=1.12.0
record: .venv/dev
	$(BIN)/python -m tests.conformance.record $(PI)

specs: .venv/product
	$(BIN)/python -m specs.source specs

# The README's picture of a plan, from a real run.
picture: .venv/dev
	$(BIN)/python -m tests.support.picture

# Timed from a built wheel, as users have it.
bench:
	$(PYTHON) -m venv .cache/bench-venv
	.cache/bench-venv/bin/pip install -q --upgrade pip
	.cache/bench-venv/bin/pip install -q '.[node]'
	.cache/bench-venv/bin/pip install -q --force-reinstall --no-deps .
	.cache/bench-venv/bin/python -P bench $(ONLY)

.venv/product: pyproject.toml
	@echo "Making a Python environment in .venv..."
	@$(PYTHON) -m venv .venv
	@echo "Installing pi-reconciler and its libraries there..."
	@$(BIN)/pip install -q --disable-pip-version-check -e '.[node]'
	@touch $@

# Most modules of the development tools are never imported, so they are compiled only on first use.
.venv/dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile -e '.[node,dev]'
	@touch .venv/product $@
