PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
HEAVY := .venv/.pretrained

.PHONY: demo test lint corpora docs

demo: $(READY)
	$(BIN)/python benchmarks/get_demo_corpus.py
	$(BIN)/mtl train configs/demo.yaml --out runs/demo
	@echo; cat data/demo_reviews.txt; echo
	$(BIN)/mtl predict runs/demo/export/rotten_tomatoes.pb data/demo_reviews.txt

test: $(READY) $(if $(MTL_ALL_TESTS),$(HEAVY))
	$(BIN)/pytest -n 2 --dist worksteal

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
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,onnx,serve]"
	touch $@

# PyTorch is large, and only the heavy tests need it.
$(HEAVY): $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[pretrained]"
	touch $@
