VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -X main.version=$(VERSION)
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
FUZZTIME ?= 30s
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
SEED ?= 1
SEEDS ?= 50

.PHONY: build run up image-files dist test lint fuzz clean clients differential jepsen

build: ## Write bin/sluice
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o bin/sluice ./cmd/sluice

run: build ## Run a one-node broker on loopback
	bin/sluice serve

dist: ## Write release archives and their checksums
	go run ./packaging -version '$(VERSION)' -out '$(DIST)' $(PLATFORMS)

up: image-files ## Run three nodes in Docker, from a binary compiled here
	SLUICE_IMAGE_SOURCE=local docker compose up --build --detach

image-files: # All that the container image holds
	mkdir -p bin/image/volumes/data bin/image/volumes/secrets
	CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags '$(LDFLAGS)' -o bin/image/sluice ./cmd/sluice
	chmod 755 bin/image/sluice

# One package at a time: the end-to-end tests run clusters of real processes.
test: build ## Run the tests
	SLUICE_TEST_BINARY='$(CURDIR)/bin/sluice' go test -count=1 -p 1 -timeout 20m ./...

clients: ## Install other people's clients, and run them against a cluster
	e2e/clients/install
	SLUICE_TEST_CLIENTS=1 SLUICE_TEST_REQUIRE_TOOLS=1 go test -count=1 ./e2e/clients
	go test -count=1 ./e2e/management -run TestOnThreeNodes/hole

differential: ## Compare SEEDS random sessions, from SEED on, with RabbitMQ's
	e2e/differential/with-rabbitmq sh -c 'go test -count=1 -run RabbitMQ ./e2e/messaging && \
		go test -count=1 -timeout 0 -parallel 8 ./e2e/differential -seed $(SEED) -seeds $(SEEDS)'

jepsen: ## Run the fault suite: make jepsen FLAGS='--fault isolate --workload queue --seed 7 --length 2m'
	go run ./jepsen $(FLAGS)

lint: ## Run golangci-lint
	$(GOLANGCI_LINT) run ./...

fuzz: ## Run each fuzz target for FUZZTIME
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | sed 's|/[^/]*:func | |' | while read -r dir name; do \
		go test "$$dir" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) || exit 1; done

clean:
	rm -rf bin dist
