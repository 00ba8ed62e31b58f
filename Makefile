PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
PYTHON_VERSION := $(shell cat .python-version)
VENV := .venv/.python-$(PYTHON_VERSION)
STUDY := .venv/.has-study .venv/.has-llm $(if $(filter local%,$(LLM)),.venv/.has-local)
TEST := .venv/.has-test .venv/.has-llm

# The shell reads these from the environment, so a path may hold spaces and quotes.
export DATA ITEMS USERS LLM
export RECBOOK_READ = $(READ)
OPTIONS = $(if $(DATA),--data "$$DATA") $(if $(ITEMS),--items "$$ITEMS") $(if $(USERS),--users "$$USERS") \
	$(if $(LLM),--llm "$$LLM") $(if $(ONLY),--only $(ONLY))

.PHONY: help reproduce reproduce-all check html test test-image test-install test-llm test-neural vllm lab pins
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-14s %s\n", $$1, $$2}' Makefile

reproduce: $(STUDY) ## Rerun the main notebooks: [DATA=name or path] [ITEMS=path] [USERS=path] [READ="option=value"] [LLM=model] [ONLY="03 04"]
	@$(BIN)/python -m recbook.report.reproduce $(OPTIONS)

reproduce-all: $(STUDY) .venv/.has-bench .venv/.has-neural ## Also rerun the long notebooks and the other data sets
	@$(BIN)/python -m recbook.report.reproduce --all $(OPTIONS)

check: $(STUDY) ## Rerun the main notebooks aside, and compare their numbers with results/
	@$(BIN)/python -m study.check

# The two test processes share the cores, so an idle OpenMP thread must sleep instead of spinning.
test: export OMP_WAIT_POLICY = passive
test: $(TEST) ## Lint, check types and imports, run the tests, and run the notebooks at a small size
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m pytest -q -n 2
	notebooks=$$($(BIN)/python -m recbook.report.reproduce --list) && \
		RECBOOK_SMALL=1 $(BIN)/python -m pytest -q -n 2 --dist loadscope --nbval-lax --nbval-current-env $$notebooks

test-llm: $(TEST) .venv/.has-local ## Test the agent with a real small model, in process and on Ollama; it downloads both
	$(BIN)/python -m pytest -q tests/agent/real_model.py

test-neural: export OMP_WAIT_POLICY = passive
test-neural: $(TEST) .venv/.has-neural ## Run the tests that need PyTorch, which it installs
	$(BIN)/python -m pytest -q -n 2 tests/algorithms tests/core tests/online tests/study tests/test_api_reference.py \
		tests/test_docs.py tests/test_formats.py -k "neural or transformer or autorec or nade"

MODEL ?= google/gemma-4-E4B-it
vllm: ## Serve the language model on port 8001, from the environment in environment-vllm.yml: [MODEL=name]
	@command -v vllm > /dev/null || { echo "No vllm here. Create and activate environment-vllm.yml first."; exit 2; }
	vllm serve "$(MODEL)" --host 127.0.0.1 --port 8001 --max-model-len 8192 \
		--structured-outputs-config '{"backend": "xgrammar", "disable_any_whitespace": true}'

test-install: $(TEST) ## Install from a wheel and from git into clean environments, and use each
	$(BIN)/python -m pytest -q tests/installed.py

html: .venv/.has-book ## Render the README, FINDINGS, the notebooks, the manual and the API reference as a book in site/
	rm -rf build/book
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/book/doctrees . build/book/html
	rm -rf site && mv build/book/html site
	@echo "Open site/index.html."

test-image: $(TEST) ## Run the Dockerfile's and a hand-in's commands in clean virtual environments, and check compose.yaml
	RECBOOK_TEST_IMAGE=1 $(BIN)/python -m pytest -q tests/ai316/test_image.py

lab: .venv/.has-lab .venv/.has-llm ## Open the notebooks in JupyterLab
	$(BIN)/jupyter lab notebooks

pins: | $(VENV) ## Lock the latest version of every dependency in pins.txt
	$(UV) pip compile pyproject.toml --all-extras --universal --upgrade --quiet --no-header --no-annotate \
		--python $(BIN)/python --output-file pins.txt

# Any python3 can fetch uv: with its own pip, or else with that of a new virtual environment.
$(UV):
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --upgrade --target .uv $$(grep ^uv== pins.txt) || \
		{ $(PYTHON) -m venv .uv && .uv/bin/pip install --quiet $$(grep ^uv== pins.txt); }

# uv finds the Python version in .python-version, or downloads it. An environment of another version is replaced.
# pip is seeded because the fallback download of ml-100k uses it.
$(VENV): | $(UV)
	$(UV) venv --quiet --clear --seed --no-project --python $(PYTHON_VERSION) .venv
	@touch $@

# One stamp for each extra, so that a target installs only what it needs.
# Without bytecode, each process that may not write it spends 3 s on its imports.
.venv/.has-%: pyproject.toml pins.txt $(VENV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraint pins.txt --editable ".[$*]"
	@touch $@
