# A thin layer over CMake. Each target first installs the Debian packages that it lacks.
BUILD ?= build
PYTHON := $(BUILD)/venv/bin/python
export PERFMON_BUILD := $(abspath $(BUILD))

.PHONY: all demo test bench lint deb docs clean stage

all:
	@scripts/install-packages build
	@cmake -S . -B $(BUILD) --log-level=WARNING $(CMAKE_OPTIONS) >/dev/null
	@echo "Building in $(BUILD)"; MAKEFLAGS= cmake --build $(BUILD) --parallel $(shell nproc) >$(BUILD)/log || { cat $(BUILD)/log; exit 1; }

demo: all
	@examples/demo/tour $(BUILD)/bin

# The tests and benchmarks use an installation, as users do.
stage:
	@scripts/install-packages build test
	@$(MAKE) -s all CMAKE_OPTIONS="-DPERFMON_TESTS=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON $(CMAKE_OPTIONS)"
	@cmake --install $(BUILD) --prefix $(BUILD)/stage >/dev/null
	@test -x $(PYTHON) || /usr/bin/python3 -m venv --system-site-packages $(BUILD)/venv

test: stage
	@$(PYTHON) -m pip install -q --retries 1 vpp-papi || echo "No vpp-papi from PyPI: its tests will say that they are skipped."
	ctest --test-dir $(BUILD) --output-on-failure
ifdef TESTS
	$(PYTHON) -m pytest $(TESTS)
else
	$(PYTHON) -m pytest -m 'not alone' -n 4 --dist loadfile
	$(PYTHON) -m pytest -m alone
endif

bench: stage
	$(PYTHON) tests/bench/run.py $(BENCH)

lint: stage
	@scripts/install-packages lint
	@$(PYTHON) -m pip install -q ruff==0.17.8 mypy==2.5.0
	scripts/lint $(BUILD)

deb:
	@scripts/install-packages build deb
	scripts/make-deb $(BUILD)

docs: stage
	$(PYTHON) scripts/bundle_table.py $(BUILD)/stage/bin/perfmonctl $(BUILD)/tests/libpmu-model.so docs/bundles.md

clean:
	rm -rf $(BUILD)
