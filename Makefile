# Every target sets up what it needs in .venv. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
ENGINES := duckdb,postgres,spark,clickhouse

export DO_NOT_TRACK := 1
export DBT_SEND_ANONYMOUS_USAGE_STATS := false

.PHONY: demo test test-life-cycle test-fast test-extended dbt2 test-dbt-1.12 test-oldest test-torch test-trino test-hosted test-installs lint bench

demo: .venv/demo.done
	$(BIN)/insitu demo

# Without micromamba, the tests of dbt 2 are skipped.
test: .venv/dev.done $(if $(shell command -v micromamba),dbt2)
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# The tests that would take `make test` past half an hour.
test-extended: .venv/extended.done $(if $(shell command -v micromamba),dbt2)
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder --extended -m extended $(ARGS)

# No dbt, and DuckDB only.
test-fast: .venv/dev.done
	$(BIN)/pytest -n 2 --dist worksteal --fast --engines duckdb $(ARGS)

# dbt 2 would download its DuckDB driver on first use. It finds conda-forge's library first.
dbt2: .venv/dbt2/dbt
.venv/dbt2/dbt: tests/harness/dbt2.sh | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing .venv/dbt2/engine
	$(BIN)/uv pip install --quiet --python .venv/dbt2/engine --only-binary :all: 'dbt==2.0.0rc196'
	test -d .venv/dbt2/libduckdb || micromamba create --quiet --yes --prefix $(CURDIR)/.venv/dbt2/libduckdb \
		-c conda-forge 'libduckdb=1.5'
	cp $< $@

# dbt-core 1.12 needs a parser whose releases download a program while they build. A prerelease has a wheel.
test-dbt-1.12: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing .venv/dbt-1.12
	$(BIN)/uv pip install --quiet --python .venv/dbt-1.12 --group test --group boosters --editable '.[duckdb,postgres]' \
		'dbt-core==1.12.0' 'dbt-core-experimental-parser>=2.0.0a0' --only-binary dbt-core-experimental-parser
	.venv/dbt-1.12/bin/pytest --engines duckdb,postgres $(or $(ARGS),tests/project tests/registry \
		tests/engines/test_warehouse.py tests/onboarding/test_demo.py)

# Long lives of random steps. STEPS is a number or, to replay a failure, their names. LAYOUT follows the seed.
SEEDS ?= 0 1 2 3 4 5 6 7
test-life-cycle: .venv/dev.done
	INSITU_LIFE_SEEDS='$(SEEDS)' INSITU_LIFE_STEPS='$(STEPS)' INSITU_LIFE_LAYOUT='$(LAYOUT)' \
		$(BIN)/pytest -n 2 tests/life_cycle/test_days.py -k long_life $(ARGS)

# Every library at the oldest release that pyproject.toml allows. The test tools then fit around those.
test-oldest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear .venv/oldest
	$(BIN)/uv pip install --quiet --python .venv/oldest --resolution lowest-direct \
		--editable '.[duckdb,postgres,xgboost,lightgbm,catboost]'
	$(BIN)/uv pip freeze --quiet --python .venv/oldest --exclude-editable > .venv/oldest/versions.txt
	$(BIN)/uv pip install --quiet --python .venv/oldest --constraints .venv/oldest/versions.txt --group test
	.venv/oldest/bin/pytest --engines duckdb $(ARGS)

# PyTorch is large, so it has an environment to itself. pip installs it, since pip's settings may name a CPU build.
test-torch: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --seed .venv/torch
	$(BIN)/uv pip install --quiet --python .venv/torch --group demo --group test --editable '.[duckdb]'
	.venv/torch/bin/pip install --quiet 'torch==2.13.0'
	.venv/torch/bin/pytest --engines duckdb tests/readers/test_torch.py $(ARGS)

# Needs micromamba, unless INSITU_TRINO_HOME names an environment that holds conda-forge's trino-server.
INSITU_TRINO_HOME ?= $(CURDIR)/.venv/trino
test-trino: .venv/dev.done
	$(INSTALL) --editable '.[trino]' --group dev
	test -d $(INSITU_TRINO_HOME) || micromamba create --yes --prefix $(INSITU_TRINO_HOME) -c conda-forge trino-server
	INSITU_TRINO_HOME=$(INSITU_TRINO_HOME) $(BIN)/pytest --engines trino -k trino $(ARGS)

# Each emulator pins its own libraries, so it has an environment to itself. The tests make further ones with uv.
test-hosted: export PATH := $(CURDIR)/.venv/hosted/bin:$(PATH):$(CURDIR)/$(BIN)
test-hosted: export INSITU_FAKESNOW := $(CURDIR)/.venv/fakesnow/bin/fakesnow
test-hosted: export INSITU_BQEMULATOR := $(CURDIR)/.venv/bqemulator/bin/bqemulator
test-hosted: dbt2 | $(BIN)/uv
	for name in hosted fakesnow bqemulator; do $(BIN)/uv venv --quiet --allow-existing .venv/$$name; done
	$(BIN)/uv pip install --quiet --python .venv/hosted --group dev zetasql pyspark \
		--editable '.[duckdb,snowflake,bigquery,redshift,databricks]'
	$(BIN)/uv pip install --quiet --python .venv/fakesnow 'fakesnow[server]' numpy 'snowflake-connector-python<5'
	$(BIN)/uv pip install --quiet --python .venv/bqemulator bqemulator numpy duckdb==1.5.5 duckdb-extension-spatial==1.5.5
	.venv/hosted/bin/pytest --engines bigquery -k bigquery $(ARGS)
	.venv/hosted/bin/pytest --hosted --engines snowflake tests/hosted tests/engines/test_targets.py $(ARGS)

# Installs a wheel and a git URL, and tries the SQLMesh, Dagster and dlt recipes, each in its own environment.
test-installs: .venv/dev.done
	INSITU_TEST_INSTALLS=1 $(BIN)/pytest tests/onboarding $(ARGS)

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.done
	$(BIN)/python -m benchmarks.scoring $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/demo.done: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[duckdb]' --group demo
	touch $@

.venv/dev.done .venv/extended.done .venv/bench.done: .venv/%.done: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[$(ENGINES)]' --group $*
	touch $@
