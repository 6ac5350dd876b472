# Each target makes the virtual environment that it needs. Python 3.11 or later is all that has to be there.
PYTHON ?= python3
BIND ?= 127.0.0.1:8000
DEV := .venv/bin
# Loading the settings creates a data folder, and checks must not touch the user's.
SCRATCH := MIRRORPLANE_DATA_DIR=build/data

.PHONY: demo test lint wheel-test bench clean

demo: .venv-demo/installed
	@exec .venv-demo/bin/mirrorplane demo --bind $(BIND)

test: .venv/installed
	$(DEV)/pytest -n 3 --dist loadfile
	TEST_DATABASE=postgres $(DEV)/pytest -n 2 --dist loadfile -m both_databases

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(SCRATCH) $(DEV)/mypy
	$(DEV)/lint-imports
	$(SCRATCH) $(DEV)/python manage.py makemigrations --check --dry-run

# Installs the wheel into an environment of its own, and runs it from outside the checkout.
wheel-test: .venv/installed
	rm -rf build/wheel build/installed
	$(DEV)/pip wheel --quiet --no-deps --wheel-dir build/wheel .
	$(PYTHON) -m venv build/installed
	build/installed/bin/pip install --quiet --constraint constraints.txt build/wheel/*.whl
	TEST_COMMAND=$(CURDIR)/build/installed/bin/mirrorplane $(DEV)/pytest tests/test_installation.py

bench: .venv/installed
	@set -e; for file in benchmarks/[!_]*.py; do echo "== $$file"; $(DEV)/python $$file; done

clean:
	rm -rf .venv .venv-demo build

.venv/installed: EXTRAS := [dev]
%/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS)'
	@touch $@
