PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint docs benchmark weights pretrained

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/drawless run quick

# Two workers that each start a thread for every core only wait for each other.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

docs: install
	rm -rf build/reference
	$(BIN)/python docs/reference.py build/reference
	@echo "Open build/reference/index.html"

# The rival needs the old `gym`, which is kept out of the environment because Stable-Baselines3 warns of it.
benchmark: install
	$(BIN)/pip install --quiet --no-deps --upgrade --target build/rivals icu-sepsis==2.0.1 gym==0.26.2 gym-notices
	PYTHONPATH=build/rivals $(BIN)/python benchmarks/speed.py $(ARGS)

# Only the weights are copied: the labs, limits and rewards of `LabReduction-v0` never change.
weights: install
	rm -rf build/shipped
	$(BIN)/drawless run envs/shipped/config.yaml --out build/shipped
	cd build/shipped/models/seed-0/lstm && cp weights.safetensors $(CURDIR)/envs/shipped/

# DATA is a folder of the open data. With NETWORKS=pretrained, only the policies are tuned anew.
pretrained: install
	$(if $(DATA),,$(error Give the folder of the open data, as in `make pretrained DATA=data`))
	rm -rf build/pretrained
	$(BIN)/python -m drawless.experiments.pipeline.pretraining "$(DATA)" build/pretrained --networks "$(NETWORKS)" $(ARGS)
