# Only Go is needed, except by lint (golangci-lint) and by bench's peer and quality's data.

GO ?= go
GOLANGCI_LINT ?= golangci-lint
TESTFLAGS ?=
FAULTS ?= 500
# The integration tests whose processes run under the race detector too. RACED=. takes them all.
RACED ?= Copies|MidMove|ServersJoin|MusterScale|Fenced
# The build tags of the tests that have a target of their own.
TAGS := deploy,install

.PHONY: build test test-deploy race lint cross generate bench chaos quality

build: ## The four static binaries, in bin/
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/ ./cmd/muster ./cmd/coordinator ./cmd/worker ./cmd/ps

test: ## Every test: units, the simulation, and real processes under real signals
	$(GO) test $(TESTFLAGS) -timeout 15m ./...
	$(GO) -C tools test $(TESTFLAGS) ./...

test-deploy: ## The deployment files, under the real schedulers
	integration/deploy/run

race: ## The tests again, under the race detector
	$(GO) test $(TESTFLAGS) -race -timeout 15m $$($(GO) list ./... | grep -v /integration)
	MUSTER_TEST_RACE=1 $(GO) test $(TESTFLAGS) -timeout 15m ./integration -run '$(RACED)'

lint:
	$(GOLANGCI_LINT) run ./...
	cd tools && $(GOLANGCI_LINT) run ./...

cross: ## Type-check all code for each supported platform
	$(GO) vet -tags $(TAGS) ./...
	GOOS=linux GOARCH=arm64 $(GO) vet -tags $(TAGS) ./...
	GOOS=darwin GOARCH=arm64 $(GO) vet -tags $(TAGS) ./...

generate: ## Protos and kernels, from the tools pinned in tools/go.mod
	$(GO) generate ./internal/pb ./internal/kernel

bench: ## Each workload, back to back with TensorFlow where ../shared/peers has it
	$(GO) run ./cmd/internal/compare

chaos: ## Random kills and freezes of every role
	$(GO) test ./integration -run Chaos -count 1 -v -timeout 2h -faults $(FAULTS)

quality: ## Scores on the real data in ../shared/data
	$(GO) run ./cmd/internal/quality
