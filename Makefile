PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= steps rounds loading propagation slides selection check scale study

.PHONY: demo test bench wheelhouse

demo: .venv/installed
	$(BIN)/glioma-server simulate --preset quick

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

bench: .venv/installed
	@for name in $(BENCHMARKS); do \
		echo "== $$name"; $(BIN)/python tests/benchmarks/$$name.py || exit; \
	done

# Emptied first: pip would prefer a newer wheel that was left there.
wheelhouse:
	rm -rf wheelhouse
	$(PYTHON) -m pip wheel --constraint constraints.txt --wheel-dir wheelhouse .

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
