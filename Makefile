PYTHON ?= python3
VENV ?= .venv
MARKERS ?= not slow
BIN := $(abspath $(VENV))/bin
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cc')

export PATH := $(BIN):$(PATH)

.PHONY: build demo test lint format clean

build: $(VENV)/.installed
	@mkdir -p build
	@$(BIN)/python setup.py build_ext --inplace >build/log 2>&1 || { cat build/log; exit 1; }

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

demo: build
	@$(BIN)/nnapi-shim demo $(if $(MODEL),"$$MODEL")

test: build
	$(BIN)/pytest --quiet --numprocesses auto -m "$(MARKERS)"

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)

format: $(VENV)/.installed
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	@$(BIN)/clang-format -i $(C_FILES)

clean:
	rm -rf build nnapi_shim/lib nnapi_shim/_native.*.so nnapi_shim/_ffi.py nnapi_shim/_enums.py
