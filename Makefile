PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/python -m pip install
READY := .venv/.installed
OLDEST := build/oldest-tensorflow

.PHONY: demo test lint corpora docs heavy

demo: $(READY)
	$(BIN)/python benchmarks/get_demo_corpus.py
	$(BIN)/mtl train configs/demo.yaml --out runs/demo
	@$(BIN)/python benchmarks/end_demo.py

test: $(READY) $(if $(MTL_ALL_TESTS),heavy)
	$(BIN)/pytest -n 2 tests/unit
	$(BIN)/pytest -n 2 --dist worksteal tests/integration

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# FROM=FOLDER copies the corpora from a folder instead of downloading them.
corpora: $(READY)
	$(BIN)/python benchmarks/get_corpora.py $(if $(FROM),--from "$(FROM)")

docs: $(READY)
	$(BIN)/python docs/write_config_reference.py

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --quiet --constraint constraints.txt --editable ".[dev,serve]"
	touch $@

# What only the heavy tests need.
heavy: $(OLDEST)/.installed .venv/.reference

$(OLDEST)/.installed: $(READY)
	$(PYTHON) -m venv --without-pip $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) tensorflow==2.12.1
	touch $@

# The tests hold mtl's transformers equal to this library's.
.venv/.reference: $(READY)
	$(INSTALL) --quiet --constraint constraints.txt sentence-transformers
	touch $@
