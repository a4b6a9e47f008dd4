# Each target first installs what it needs into $(VENV). See docs/development.md.
# Looked up outside the clone, where a pyenv shim would insist on the version in .python-version.
PYTHON ?= "$(shell cd / && python3 -c "import sys; print(sys.executable)")"
VENV ?= .venv
BIN := $(VENV)/bin

# A file's tests, and so a notebook's cells, stay on one worker.
WORKERS := -n 2 --dist loadfile
PYTEST := $(BIN)/pytest $(WORKERS)
# Stored outputs are made on synthetic images, so the reader's data must stay out of sight.
NO_DATA := SKINNB_DATA="$(CURDIR)/build/no-data"
DATA := SKINNB_DATA="$${SKINNB_DATA:-$(CURDIR)/data}"
NO_TF := build/no-tensorflow

.PHONY: lab test test-quick lint test-real test-sample test-released test-no-tensorflow notebooks docs networks bench book slides wheels pins

lab: $(VENV)/.with-course
	$(BIN)/skinnb lab

lint: $(VENV)/.with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

test: lint
	mkdir -p build/no-data
	$(NO_DATA) $(PYTEST)
	$(NO_DATA) $(PYTEST) --nbval --nbval-current-env notebooks

# HF_HUB_OFFLINE and the empty HF_HOME fail any test that needs a public network.
test-quick: $(VENV)/.with-dev
	mkdir -p build/no-data
	$(NO_DATA) HF_HUB_OFFLINE=1 HF_HOME="$(CURDIR)/build/no-models" $(PYTEST) -m "not slow" tests

test-released: $(VENV)/.with-dev
	mkdir -p build/no-data
	$(NO_DATA) $(BIN)/pytest -n 2 -m released_lessons tests/released

# Without the first line, an empty data directory would pass on skips and synthetic images.
test-real: $(VENV)/.with-dev
	@$(DATA) $(BIN)/python -c "import sys; from skinnb.data.folders import find_isic2017, find_ph2; \
		sys.exit(0 if find_ph2() or find_isic2017() else 'No real images: see data/README.md.')"
	$(DATA) $(PYTEST) tests/real tests/data tests/teaching/test_tasks.py
	$(DATA) $(PYTEST) --nbval-lax --nbval-current-env notebooks

# The lessons with only what `skinnb fetch isic2017 --sample` gives a student.
test-sample: $(VENV)/.with-dev
	rm -rf build/sample
	$(BIN)/python scripts/sample_isic2017.py "$${SKINNB_DATA:-data}" build/sample
	SKINNB_DATA="$(CURDIR)/build/sample" $(PYTEST) --nbval-lax --nbval-current-env notebooks

# The lessons with what an Intel Mac gets: Python 3.13, older libraries and no TensorFlow.
# A pyenv shim of python3.13 starts only if PYENV_VERSION selects it.
test-no-tensorflow: $(VENV)/.with-dev
	mkdir -p build/no-data
	$(BIN)/uv pip compile pyproject.toml --quiet --python $(BIN)/python --extra dev -c constraints.txt \
		--python-platform x86_64-apple-darwin --python-version 3.13 > build/intel-mac.txt
	PYENV_VERSION=3.13 $(BIN)/uv venv --quiet --clear --python 3.13 $(NO_TF)
	$(BIN)/uv pip install --quiet --python $(NO_TF) --no-deps -r build/intel-mac.txt --editable .
	$(NO_DATA) $(NO_TF)/bin/pytest $(WORKERS) --nbval-lax --nbval-current-env notebooks

notebooks: $(VENV)/.with-dev
	$(BIN)/python scripts/refresh_notebooks.py

docs: $(VENV)/.with-dev
	$(BIN)/python scripts/refresh_docs.py

networks: $(VENV)/.with-dev
	$(BIN)/uv run --no-project --python $(BIN)/python --with tf2onnx==1.17.0 python -m scripts.export_networks

bench: $(VENV)/.with-dev
	$(BIN)/python -m benchmarks

# From nothing each time, since Sphinx checks only the pages that it rebuilds.
book: $(VENV)/.with-book
	rm -rf build/book build/doctrees build/jupyter_execute
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir book --doctree-dir build/doctrees . build/book
	@echo "Open build/book/index.html"

# `make slides LESSONS=20 EXERCISES=mine` takes the same lessons as `skinnb assign`.
slides: $(VENV)/.with-teach
	$(BIN)/python scripts/build_slides.py $(LESSONS) $(if $(EXERCISES),--exercises "$(EXERCISES)")

wheels: $(VENV)/.with-dev
	$(BIN)/python scripts/check_wheels.py

# Keeps the pins that still fit. `make pins UPGRADE=--upgrade` moves them all to the newest.
# The first pass is for Linux alone, so that the bounds for older Macs hold no other system back.
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --output-file constraints.txt --all-extras \
	--python $(BIN)/python --no-annotate --no-python-downloads --custom-compile-command "make pins"
pins: | $(BIN)/uv
	$(if $(UPGRADE),$(COMPILE) $(UPGRADE) --python-platform x86_64-manylinux_2_28)
	$(COMPILE) --universal --python-version 3.13

$(BIN)/uv:
	$(PYTHON) scripts/install.py --venv "$(VENV)"

$(VENV)/.with-%: pyproject.toml constraints.txt .python-version
	$(PYTHON) scripts/install.py --venv "$(VENV)" $(filter-out course,$*)
	touch $@
