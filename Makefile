# Each target sets up what it needs, in .venv.
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.set-up
	@$(BIN)/python tools/demo.py

test: .venv/.set-up-test
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal -m "not slow" -ra $(ARGS)

lint: .venv/.set-up-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python tools/typecheck

.venv/.set-up: pyproject.toml tools/setup
	tools/setup
	touch $@

.venv/.set-up-%: pyproject.toml tools/setup
	tools/setup $*
	touch $@ .venv/.set-up
