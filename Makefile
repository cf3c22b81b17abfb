# Every target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: install demo sanitize test thorough quick docs lint bench paper

install: $(INSTALLED)

NATIVE := $(wildcard bmjax/kernels/native/*.h bmjax/kernels/native/*.cc)

$(INSTALLED): pyproject.toml constraints.txt setup.py $(NATIVE)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.5"
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt \
		--reinstall-package bmjax -e '.[dev,bench,sweeps]'
	touch $@

# XLA's older code generator compiles sooner. JAX after 0.10 has none, and refuses its flag.
OLDER := $$($(BIN)/uv pip show -p $(VENV) jaxlib 2>&1 | grep -q "Version: 0.10" && echo --xla_cpu_use_fusion_emitters=false)

# Half of so short a run is compiling, so the demo asks XLA for less polish. The sweep runs beside
# the digits, and its table is shown after them.
DEMO := XLA_FLAGS="--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true $(OLDER)" $(BIN)/bmjax train

demo: $(INSTALLED)
	@mkdir -p outputs
	$(DEMO) -m experiment=parity architecture.hidden=0,8 > outputs/parity.txt 2>&1 & \
	$(DEMO) experiment=digits evaluation.effort=0.25; digits=$$?; \
	wait $$!; parity=$$?; cat outputs/parity.txt; exit $$((digits | parity))

# Compiling is most of the suite's time, and XLA's older code generator, unoptimised, takes a third
# as long. Only the tests marked `default_compiler` get the one that users get, in
# `make thorough`. What is compiled stays in .pytest_cache, so a second run is far quicker.
# There is a worker for each core, so NumPy gets one thread in each.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal
QUICK_COMPILER := XLA_FLAGS="--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1 $(OLDER)"

test: $(INSTALLED)
	$(QUICK_COMPILER) $(PYTEST) -m "not default_compiler and not slow"

# The last line repeats the estimators, `fit`, AIS and tempering on the back end that GPUs use.
thorough: test
	$(PYTEST) -m default_compiler
	$(QUICK_COMPILER) $(PYTEST) -m "slow and not default_compiler"
	BMJAX_KERNEL=jax $(QUICK_COMPILER) $(PYTEST) -m both_back_ends

# A path through every layer: reading, sampling, learning, the commands, and the released names.
QUICK := test_layers test_schedules test_graphs test_datasets machine/test_model io/test_models \
	tables/test_reading sampling/test_chains inference/test_completion learning/test_driver \
	learning/test_settings_search experiments/commands/test_commands release/test_names

quick: $(INSTALLED)
	$(QUICK_COMPILER) $(PYTEST) $(QUICK:%=tests/%.py) tests/test_reference.py::test_the_page_is_what_make_docs_writes

# Every build once more, with warnings as errors. Those in BUILDS are then tested under the address
# and undefined-behaviour sanitizers.
BUILDS ?= portable avx2 avx512

sanitize: $(INSTALLED)
	BMJAX_SANITIZE="$(BUILDS)" $(BIN)/python setup.py --quiet build_ext --force -b build/sanitized -t build/objects
	BMJAX_BUILDS=build/sanitized/bmjax/kernels/native ASAN_OPTIONS=detect_leaks=0 $(QUICK_COMPILER) \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(PYTEST) tests/kernels -k "$(BUILDS:%=% or) threads" --capture=sys

docs: $(INSTALLED)
	$(BIN)/python docs/reference.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.annealing
	$(BIN)/python -m benchmarks.categorical
	$(BIN)/python -m benchmarks.lattices
	$(BIN)/python -m benchmarks.first_calls
	$(BIN)/python -m benchmarks.steps
	$(BIN)/python -m benchmarks.restricted
	$(BIN)/python -m benchmarks.clusters
	$(BIN)/python -m benchmarks.intervals
	$(BIN)/python -m benchmarks.imputation
	$(BIN)/python -m benchmarks.pooling
	$(BIN)/python -m benchmarks.classifier
	$(BIN)/python -m benchmarks.snapshots
	$(BIN)/python -m benchmarks.gaussian
	$(BIN)/python -m benchmarks.cuts
	$(BIN)/python -m benchmarks.constraints
	$(BIN)/python -m benchmarks.higher_orders
	$(BIN)/python -m benchmarks.families

# Each experiment gets a folder under $(PAPER). An interrupted one is resumed, a finished one kept.
PAPER ?= outputs/paper
RUNS := encoder_424 encoder_434 encoder_838 encoder_401040
RUNS := $(RUNS) $(RUNS:%=%-1985) shifter schedules estimators costs equilibrium
REPLICAS_encoder_424 := 250
REPLICAS_encoder_434 := 100
REPLICAS_encoder_838 := 20
REPLICAS_shifter := 3
experiment = $(*:%-1985=%)

paper: $(RUNS:%=$(PAPER)/%/summary.json)

$(PAPER)/%/summary.json: | $(INSTALLED)
	if [ -e $(@D)/config.yaml ]; then $(BIN)/bmjax resume $(@D); else \
	$(BIN)/bmjax train experiment=$(experiment) hydra.run.dir=$(@D) \
	$(if $(filter %-1985,$*),learning=ackley1985) $(REPLICAS_$(experiment):%=replicas=%); fi
