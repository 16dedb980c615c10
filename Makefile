# The version in .python-version if the machine has it, or else the next one.
PYTHON ?= $(firstword $(foreach name,python$(shell cat .python-version) python3.15 python3,\
	$(shell $(name) -c '' 2>/dev/null && echo $(name))))
BIN := .venv/bin
PIP ?= $(BIN)/pip

.PHONY: demo test lint dist

demo: .venv/installed
	$(BIN)/mmpose-sfda demo

# Many tests start a Python of their own, which need not compile any module again.
test: .venv/installed
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 \
		--dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each wheel is built from a source archive, so that it names no path of this machine.
dist: build/tools
	build/tools/bin/python -m build --outdir dist xtcocotools_stand_in
	build/tools/bin/python -m build --outdir dist .
	rm dist/*.tar.gz

build/tools:
	$(PYTHON) -m venv $@
	$@/bin/pip install build

.venv/installed: requirements.txt pyproject.toml setup.py $(wildcard xtcocotools_stand_in/*/*.py)
	$(PYTHON) -m venv .venv
	$(PIP) install --editable ".[dev]"
	touch $@
