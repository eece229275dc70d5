# Only Python 3.10+ and Java 17+ are assumed. Each target installs what it needs into .venv.
# The newest XGBoost needs Python 3.12. The lane for the oldest Spark takes the oldest Python and
# libraries, and the Java in OLDEST_JAVA if that is set.
PYTHON ?= $(shell tools/find-python 3.12 3.13 3.14 || echo python3)
OLDEST_PYTHON ?= $(shell tools/find-python 3.10 || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
SPARK35 := $(VENV)-spark35
BENCH35 := $(VENV)-bench35
export PATH := $(abspath $(BIN)):$(PATH)
# Packages are installed uncompiled, so with this set every Python worker would compile them anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-bounds test-cluster test-connect test-executors test-install \
  test-over-connect test-spark35 test-troubles test-yarn lint generate bench bench-jvm bench-spark35 soak java

demo: java $(VENV)/.demo
	$(BIN)/python examples/flights.py

test: java $(VENV)/.test
	$(BIN)/python -m pytest $(ARGS)

# With no Java to be found, a test that starts Spark by mistake fails.
test-quick: $(VENV)/.test
	JAVA_HOME=/dev/null $(BIN)/python -m pytest -m "not spark" $(ARGS)

test-troubles: $(VENV)/.test
	SPARKBOOST_EXAMPLES=5000 $(BIN)/python -m pytest tests/core/training/test_troubles.py $(ARGS)

test-executors: java $(VENV)/.test
	$(BIN)/python -m pytest tests/cluster -m executors $(ARGS)

# The kernels again, with every array index checked. They compile into an empty cache of their own.
test-bounds: $(VENV)/.test
	rm -rf build/checked-kernels
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath build/checked-kernels) \
	  $(BIN)/python -m pytest -m "not spark" tests/core tests/worker tests/bounds.py $(ARGS)

test-connect: java $(VENV)/.test
	$(BIN)/python -m pytest tests/connect --connect executors -m connect $(ARGS)

test-over-connect: java $(VENV)/.test
	$(BIN)/python -m pytest --connect local $(ARGS)

test-install: java $(VENV)/.test
	$(BIN)/python -m pytest tests/cli tests/ecosystem -m install $(ARGS)

test-spark35: java $(SPARK35)/.test
	$(if $(OLDEST_JAVA),JAVA_HOME=$(OLDEST_JAVA)) \
	  PATH="$(abspath $(SPARK35)/bin):$$PATH" $(SPARK35)/bin/python -m pytest \
	  -m "spark and spark35 and not newest_spark_only" $(ARGS)

test-yarn: java $(VENV)/.test
	$(BIN)/python -m pytest tests/yarn -m yarn $(ARGS)

# Outside CI: it needs root and Kerberos, and takes about twenty minutes.
test-cluster: java $(VENV)/.test $(SPARK35)/.test
	SPARK35_PYTHON=$(abspath $(SPARK35))/bin/python $(BIN)/python -m pytest tests/hosts -m hosts $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/generate_params.py --check

generate: $(VENV)/.lint
	$(BIN)/python tools/generate_params.py

bench: java $(VENV)/.test $(VENV)/.bench $(if $(ARGS),,bench-spark35 bench-jvm)
	$(BIN)/python -m benchmarks $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m benchmarks.serving)

bench-spark35: java $(BENCH35)/.test
	PATH="$(abspath $(BENCH35)/bin):$$PATH" $(BENCH35)/bin/python -m benchmarks stock $(ARGS)

bench-jvm: java $(BENCH35)/.test
	mvn --batch-mode --quiet --file benchmarks/pom.xml dependency:copy-dependencies \
	  -DincludeScope=runtime -DoutputDirectory=$(abspath build/peers) \
	  -DexcludeGroupIds=org.scala-lang,com.fasterxml.jackson,com.esotericsoftware,org.slf4j
	PATH="$(abspath $(BENCH35)/bin):$$PATH" unshare --net --uts --map-root-user sh -c \
	  'ip link set lo up && hostname localhost && python -m benchmarks jvm $(ARGS)'

soak: java $(VENV)/.test
	$(BIN)/python -m benchmarks.soak $(ARGS)

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version >/dev/null 2>&1 || { \
	  echo "Spark needs Java 17 or later, and none was found. Install a JDK, and put java" \
	    "on PATH or set JAVA_HOME." >&2; exit 1; }

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(SPARK35)/.test: PYTHON = $(OLDEST_PYTHON)
$(SPARK35)/.test: FLOORS = --constraint tests/floors.txt
$(SPARK35)/.test $(BENCH35)/.test: setup.py tests/floors.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -e ".[test-spark35]" $(FLOORS)
	touch $@

$(VENV)/.%: setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile -e ".[$*]"
	touch $@
