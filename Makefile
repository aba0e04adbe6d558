# Every target makes the environment that it needs. Choose another with PYTHON=python3.12 VENV=.venv312.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST = $(BIN)/python -m compileall -q irlbench baselines && $(BIN)/python -m pytest -n 2 $(PYTEST_ARGS)

.PHONY: demo test test-system test-slow lint docs pictures keys launchers benchmarks

demo: $(VENV)/.test
	$(BIN)/python -m irlbench estimator=bayes d=6

test: $(VENV)/.test
	$(PYTEST) --dist loadfile -m "not system and not slow"

test-system: $(VENV)/.test
	$(PYTEST) --dist worksteal -m system

test-slow: $(VENV)/.test
	$(PYTEST) --dist loadfile -m slow

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build

pictures: $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python docs/draw.py

keys: $(VENV)/.test
	$(BIN)/python docs/keys.py

# With these installed, `make test-system` runs the launchers' tests too.
launchers: $(VENV)/.joblib $(VENV)/.submitit $(VENV)/.ray

# Open Bandit Pipeline pins versions that no longer install, and runs on newer ones.
benchmarks: $(VENV)/.benchmarks
	$(BIN)/python -m pip install --quiet --no-deps --ignore-requires-python obp==0.5.7
	$(BIN)/python -m benchmarks

# Installs the package with one of its extras.
$(VENV)/.%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[$*]"
	touch $@
