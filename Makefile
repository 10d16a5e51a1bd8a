PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
# Each is touched once its part of .venv is installed: what Tenon runs on, and the development tools.
RUNNABLE := .venv/.runnable
READY := .venv/.ready
# Only what these import is compiled, which is a small part of what is installed.
COMPILED := tenon.cli.main, tenon.sandbox.aws, tenon.server.simulation.savings, tenon.server.wiring
PIP_FLAGS := -q --disable-pip-version-check --no-compile
INSTALL := $(BIN)/pip install $(PIP_FLAGS)
STUBS ?= protos
# Go compiles every dependency again for each set of flags, which takes minutes. The Dockerfile has the same.
GO := CGO_ENABLED=0 go

# Nothing that make runs may look for real credentials.
export AWS_EC2_METADATA_DISABLED := true
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: run savings test lint protos crds adapter check-adapter karpenter bench lock clean

run: $(RUNNABLE) ## Serve the example manifests on the embedded AWS
	@$(BIN)/tenon serve --sandbox -f examples/pools --hints

savings: $(RUNNABLE) ## Show what the example cluster costs, and what it could
	@$(BIN)/tenon savings --sandbox -f examples/cluster

# In the order of their paths: xdist would leave files of few tests for last, and those are the slow ones.
test: $(READY) ## Run the tests
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: $(READY) ## Check style, types, import directions, the protos and their stubs (needs buf)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	buf lint protos
	@fresh=$$(mktemp -d) && trap 'rm -rf $$fresh' EXIT && $(MAKE) -s protos STUBS=$$fresh && \
		diff -rq -x '*.proto' -x buf.yaml -x __init__.py -x __pycache__ $$fresh protos || \
		{ echo 'The stubs are stale: run make protos'; exit 1; }

protos: $(READY) ## Regenerate the stubs
	$(BIN)/python -m grpc_tools.protoc -I protos --python_out=$(STUBS) --grpc_python_out=$(STUBS) \
		--mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS) $$(find protos -name '*.proto' | sort)

crds: $(RUNNABLE) ## Renew the chart's CRD from the models
	$(BIN)/tenon crds EC2NodeClass > helm/definitions/ec2nodeclass.yaml

adapter: ## Build tenon-karpenter into .tools/bin, where the tests find it (needs Go)
	cd karpenter && $(GO) build -o ../.tools/bin/ .

check-adapter: ## Check its style, stubs and dependencies, and run its tests (needs Go and buf)
	@! gofmt -l karpenter | grep . || { echo 'These need gofmt -w'; exit 1; }
	cd karpenter && VET=$$($(GO) tool -n vet) $(GO) vet -vettool=$(CURDIR)/karpenter/vet.sh .
	cd karpenter && $(GO) test -vet=off .
	@! grep -E 'github.com/aws/(aws-sdk|smithy)' karpenter/go.mod karpenter/go.sum || \
		{ echo 'The adapter must not depend on an AWS SDK'; exit 1; }
	@fresh=$$(mktemp -d) && trap 'rm -rf $$fresh' EXIT && cd karpenter && \
		CGO_ENABLED=0 buf generate -o $$fresh && diff -rq $$fresh/tenonv1 tenonv1 || \
		{ echo 'The Go stubs are stale: run buf generate in karpenter/'; exit 1; }

karpenter: $(READY) adapter ## Run Karpenter's core, the sandbox and a control plane on loopback, to try with kubectl
	@$(BIN)/python -m karpenter.try_out

bench: $(READY) ## Print the figures of docs/performance.md; BENCH holds options
	$(BIN)/python -m benchmarks $(BENCH)

lock: ## Pin the dependencies again (needs uv)
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate --extra dev \
		pyproject.toml -o requirements-dev.lock
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate -c requirements-dev.lock \
		pyproject.toml -o requirements.lock

clean:
	rm -rf .venv .tools .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

# The locked pip reads a package index twice as fast as the one that comes with Python 3.11.
# Python's own pip fetches it, where there is one, since putting that into .venv first takes seconds.
$(BIN)/pip:
	$(PYTHON) -m venv --without-pip .venv
	$(PYTHON) -m pip --python .venv install $(PIP_FLAGS) -c requirements-dev.lock pip 2>/dev/null || \
		{ $(PYTHON) -m venv .venv && $(INSTALL) -c requirements-dev.lock pip; }

$(RUNNABLE): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tenon needs Python 3.11 or later")'
	@echo 'Setting up .venv, once'
	@test -x $(BIN)/pip || $(MAKE) -s $(BIN)/pip
	@$(INSTALL) --no-deps -r requirements.lock
	@$(INSTALL) -c requirements-dev.lock hatchling editables
	@$(INSTALL) --no-deps --no-build-isolation -e .
	@PYTHONDONTWRITEBYTECODE= $(BIN)/python -c 'import $(COMPILED)'
	@touch $@

$(READY): $(RUNNABLE) requirements-dev.lock
	@echo 'Adding the development tools to .venv, once'
	@$(INSTALL) --no-deps -r requirements-dev.lock
	@touch $@
