PYTHON ?= python3
BIN := .venv/bin
# With the constraints, pip takes the version of torch that the published figures came from.
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-slow lint bench clean

demo: .venv/installed
	$(BIN)/affectedge demo --out demo-run

test: .venv/installed .venv/device/installed
	$(BIN)/pytest --numprocesses 2

# Needs qemu-user and mmdebstrap, and the network on first use.
test-slow: demo
	$(BIN)/affectedge bench demo-run --target pi2 --target pi3 --target pi4 --target pi5 \
		--min-ccc 0.7 --max-kb 16 --max-instructions 2000
	$(BIN)/pytest --numprocesses 2 -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# The checkout is the package, so the checkers need it under the package's name.
	mkdir -p .venv/source && ln -sfn "$(CURDIR)" .venv/source/affectedge
	cd .venv/source && ../bin/mypy --config-file affectedge/pyproject.toml \
		$(foreach package,edge export train benchmarks pipeline,-p affectedge.$(package))
	PYTHONPATH=.venv/source $(BIN)/lint-imports --no-cache

bench: .venv/installed
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable ".[peers]"
	$(BIN)/python -m affectedge.benchmarks.figures $(PARTS)

clean:
	rm -rf .venv build *.egg-info

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable ".[dev]"
	touch $@

# A device's install: no torch, and tflite-runtime, which needs NumPy 1. That has wheels only for
# Linux and Python 3.11; elsewhere its tests are skipped.
.venv/device/installed: .venv/installed
	$(PYTHON) -m venv .venv/device
	.venv/device/bin/python $(INSTALL) --editable ".[tflite-runtime]"
	touch $@
