# Each target sets up what it needs, in .venv. Needs Python 3.11 or newer.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
BIN := $(VENV)/bin
export PATH := $(BIN):$(PATH)
# Packages are installed uncompiled. Without a cache, every process would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-long test-oldest test-wheel test-slurm test-gpu lint docs results \
	reproduce lab export bench

demo: .venv/.package
	@"$(BIN)/chasm" demo

# Two workers with one thread each, so that they do not compete for the cores.
PYTEST := OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses 2 --dist loadfile --durations 10
NOTEBOOKS := OMP_NUM_THREADS=1 "$(BIN)/nbdev-test" --n-workers 2

test: lint
	$(PYTEST) -m "not slow and not long"

test-slow: .venv/.tools
	examples=$$(mktemp -d); CHASM_EXAMPLES=$$examples $(NOTEBOOKS); \
		code=$$?; rm -rf "$$examples"; exit $$code
	$(PYTEST) -m slow

# Stopped runs, the demo and the papers' whole studies. They do not fit in .ci/run's time.
test-long: .venv/.tools
	$(PYTEST) -m long

# The quick tests, with every requirement at its floor. That PyTorch takes several gigabytes.
test-oldest: .venv-oldest/.floors
	PATH="$(CURDIR)/.venv-oldest/bin:$$PATH" OMP_NUM_THREADS=1 .venv-oldest/bin/pytest \
		--numprocesses 2 --dist loadfile -m "not slow and not long"

.venv-oldest/.floors: settings.ini
	$(PYTHON) -m venv --clear .venv-oldest
	$(PYTHON) scripts/floors.py >.venv-oldest/floors.txt
	.venv-oldest/bin/pip install --quiet --no-compile --constraint .venv-oldest/floors.txt \
		--editable . build datasets hypothesis krippendorff pytest pytest-xdist 'setuptools>=77'
	touch $@

test-wheel:
	folder=$$(mktemp -d); sh scripts/check_wheel.sh "$$folder" $(SOURCE); \
		code=$$?; rm -rf "$$folder"; exit $$code

# Needs Debian's slurmctld, slurmd and slurm-client. Starts and stops a Slurm of its own.
test-slurm: .venv/.tools
	"$(BIN)/pytest" tests/commands/real_slurm.py

# Compares the GPU with the CPU, on tiny models that it builds. With no GPU, give DEVICE=cpu.
test-gpu: .venv/.package
	"$(BIN)/python" scripts/check_gpu.py $(DEVICE)

lint: .venv/.tools
	"$(BIN)/python" scripts/check_export.py
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"

export: .venv/.tools
	"$(BIN)/ruff" format
	"$(BIN)/nbdev-clean"
	"$(BIN)/nbdev-export"

docs: .venv/.tools .venv/bin/quarto
	rm -rf _proc
	"$(BIN)/python" -c 'import nbdev.quarto; nbdev.quarto.refresh_quarto_yml()'
	"$(BIN)/nbdev-docs"
	"$(BIN)/nbdev-readme"
	"$(BIN)/python" scripts/finish_site.py
	"$(BIN)/pytest" --quiet tests/built_site.py
	@echo "The site is at _docs/index.html"

# Takes hours on a CPU, and goes on where it stopped.
results: .venv/.package
	"$(BIN)/chasm" run --config studies/site.yml --out results/site-study
	"$(BIN)/python" scripts/keep_scores.py results/site-study
	"$(BIN)/python" scripts/try_new_topics.py tweeteval argkp

# Needs the UKP corpus with its sentences in CHASM_DATA, and takes WT-WT too if that is there.
# Takes hours, and goes on where it stopped.
HAS_WTWT := from chasm.support.disk import data_folder; exit(not any(data_folder().glob("wtwt/*.json")))
reproduce: .venv/.package
	"$(BIN)/chasm" run --config studies/ukp.yml --out results/ukp
	"$(BIN)/python" scripts/keep_ukp_scores.py results/ukp whole
	"$(BIN)/python" scripts/sample_ukp.py results/ukp-quarter/corpus 4
	"$(BIN)/chasm" run --config studies/ukp-quarter.yml --out results/ukp-quarter
	"$(BIN)/python" scripts/keep_ukp_scores.py results/ukp-quarter quarter
	"$(BIN)/python" scripts/try_far_cells.py results/ukp-trials results/ukp-quarter/corpus
	"$(BIN)/python" scripts/sample_ukp.py results/ukp-eighth/corpus 8
	"$(BIN)/chasm" run --config studies/ukp-eighth.yml --out results/ukp-eighth
	"$(BIN)/python" scripts/keep_ukp_scores.py results/ukp-eighth eighth
	"$(BIN)/python" scripts/try_lower_case.py results/ukp-quarter/corpus
	"$(BIN)/python" scripts/try_claims.py tweeteval ukp
	"$(BIN)/python" scripts/try_new_topics.py ukp
	if "$(BIN)/python" -c '$(HAS_WTWT)'; then \
		"$(BIN)/chasm" run --config studies/wtwt.yml --out results/wtwt && \
		"$(BIN)/python" scripts/keep_wtwt_scores.py results/wtwt; \
	else echo "WT-WT is not in CHASM_DATA, so its tables are left as they are."; fi

lab: .venv/.tools
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable '.[lab]'
	"$(BIN)/jupyter" lab nbs

bench: .venv/.tools
	"$(BIN)/python" -m benchmarks $(ROWS)

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.package: settings.ini constraints.txt pyproject.toml setup.py | .venv/bin/python
	"$(BIN)/pip" install --quiet --no-compile --constraint constraints.txt --editable .
	touch $@

.venv/.tools: .venv/.package
	"$(BIN)/pip" install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv/bin/quarto: | .venv/bin/python
	sh scripts/install_quarto.sh "$(VENV)"

.venv/bin/ollama: | .venv/bin/python
	sh scripts/install_ollama.sh "$(VENV)"
