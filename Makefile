# Only Go is needed, except by lint (golangci-lint), the targets for Python, test-install (git), test-deploy (the schedulers),
# bench's peer and quality's data. A test that needs Python skips unless MUSTER_PYTHON names an interpreter.

GO ?= go
GOLANGCI_LINT ?= golangci-lint
PYTHON ?= $(or $(MUSTER_PYTHON),python3)
TESTFLAGS ?=
FAULTS ?= 500
# The integration tests whose processes run under the race detector too. RACED=. takes them all.
RACED ?= Copies|MidMove|ServersJoin|MusterScale|Fenced
RACED_PACKAGES ?= $$($(GO) list ./... | grep -v /integration)
# The tests that test-install runs. 'Archive|GoInstall|Module' leaves out Python's, and the README's, which runs make test again.
INSTALLS ?= .
VERSION =
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# The build tags of the tests that have a target of their own, and of the muster that benchmarks/scale profiles.
TAGS := deploy,install,profiled

.PHONY: build dist test test-python test-deploy test-install race lint lint-python cross api api-record fixtures generate bench chaos quality

build: ## The four static binaries, in bin/
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/ ./cmd/muster ./cmd/coordinator ./cmd/worker ./cmd/ps

dist: ## An archive and a wheel for each platform, and their checksums, in dist/. VERSION=NAME overrules git
	rm -rf dist
	$(GO) -C tools run ./dist -version '$(VERSION)' .. ../dist $(PLATFORMS)

test: ## Every test: units, the simulation, and real processes under real signals
	$(GO) test $(TESTFLAGS) -timeout 25m ./...
	$(GO) -C tools test $(TESTFLAGS) ./...
	@$(if $(MUSTER_PYTHON),$(MAKE) --no-print-directory test-python,echo "skipped what needs Python, as MUSTER_PYTHON names no interpreter")

test-python: ## The Python package's tests, which need pytest and its extras
	$(PYTHON) -m pytest python

test-deploy: ## The deployment files, under the real schedulers (root). SYSTEMS=slurm picks some
	integration/deploy/run $(SYSTEMS)

test-install: ## Each way to install, outside the checkout
	$(GO) test $(TESTFLAGS) -tags install -count 1 -timeout 1h ./integration/install -run '$(INSTALLS)'

race: ## The tests again, under the race detector
	$(GO) test $(TESTFLAGS) -race -timeout 15m $(RACED_PACKAGES)
	MUSTER_TEST_RACE=1 $(GO) test $(TESTFLAGS) -timeout 15m ./integration -run '$(RACED)'

lint: ## golangci-lint, and no statement hidden in an if's header. golangci-lint fmt wraps long lines
	$(GO) -C tools run ./ifcheck ..
	$(GOLANGCI_LINT) run ./...
	cd tools && $(GOLANGCI_LINT) run ./...

lint-python: ## ruff on all Python, and mypy on all but the tests
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

cross: ## Type-check all code for the other supported platforms
	$(GO) -C tools run ./typecheck .. $(TAGS) linux/arm64 darwin/arm64

api: ## Fail if anything that api/ records is gone or changed
	$(GO) -C tools run ./apicheck .. ../api
	$(GO) test ./cmd/internal/cli -run Recorded

api-record: ## Record today's Go API, flags, keys and status fields in api/
	$(GO) -C tools run ./apicheck -record .. ../api
	$(GO) test ./cmd/internal/cli -run Recorded -record

fixtures: ## Store today's job folders as those of RELEASE=NAME, for every later build to open
	$(GO) test ./integration -run StoreRelease -release '$(or $(RELEASE),$(error give RELEASE=NAME))'

generate: ## Protos and kernels, from the tools pinned in tools/go.mod
	$(GO) generate ./internal/pb ./cmd/internal/serve/oip ./internal/compute/kernel

bench: ## Each workload, back to back with its peers. MUSTER_TORCHREC_PYTHON names a Python with fbgemm-gpu-cpu
	$(GO) run ./benchmarks/compare

chaos: ## Random kills and freezes of every role
	$(GO) test ./integration -run Chaos -count 1 -v -timeout 2h -faults $(FAULTS)

quality: ## Scores on the real data in ../shared/data, and those of examples/torch beside plain PyTorch
	MUSTER_PYTHON=$(PYTHON) $(GO) run ./benchmarks/quality
	$(GO) run ./benchmarks/quality/daily
	$(GO) run ./benchmarks/quality/stream
