PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint soak bench

demo: .venv/.installed
	@$(BIN)/tenantry demo

test: lint
	$(BIN)/pytest -n 2 --dist loadfile -m "not long"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

soak: .venv/.installed-dev
	$(BIN)/pytest -m long

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks

.venv/.installed: requirements.txt pyproject.toml
	@echo "Installing tenantry into .venv"
	@$(PYTHON) -m venv .venv
	@$(INSTALL) -r requirements.txt
	@touch $@

.venv/.installed-dev: requirements-dev.txt .venv/.installed
	@echo "Installing the test tools into .venv"
	@$(INSTALL) -r requirements-dev.txt
	@touch $@
