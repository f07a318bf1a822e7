# Stepwind's helpers run inside sandboxes and namespaces, so they must be static.
export CGO_ENABLED := 0

PREFIX ?= $(HOME)/.local
BIN := $(CURDIR)/bin

# kvmhost runs a program where KVM works: here, or else in an emulated host.
KVMHOST := $(BIN)/tools/kvmhost
export STEPWIND_HELPERS := $(BIN)

.PHONY: build demo install dist image vulncheck test test-full test-fleet test-here test-race test-firecracker test-firecracker-if-able kvmhost soak fixtures bench cross pictures openapi reference lint compat clean

# Only stepwind carries the version, so that a new commit alone does not change the helpers, which stores keep by hash.
VERSIONED = -buildvcs=false -ldflags './cmd/stepwind=$(patsubst -ldflags=%,%,$(filter -ldflags=%,$(GOFLAGS))) -X main.linkedVersion=$(shell deploy/packages/version)'

build:
	go build $(VERSIONED) -o $(BIN)/ ./cmd/...
	GOOS=linux go build -buildvcs=false -o $(BIN)/ ./cmd/stepwind-guest

demo: build
	$(BIN)/stepwind demo

install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install $(BIN)/stepwind $(BIN)/stepwind-guest $(BIN)/stepwind-gvisor $(BIN)/stepwind-fleet $(DESTDIR)$(PREFIX)/bin
	@echo "Installed in $(PREFIX)/bin, which should be on your PATH."

# Packages, in dist/. Each target that is not this machine's takes minutes to compile.
TARGETS ?= linux/amd64 linux/arm64 darwin/arm64 darwin/amd64
FORMATS ?= archive wheel deb rpm
dist:
	go build $(VERSIONED) -o $(BIN)/ ./cmd/stepwind
	deploy/packages/build '$(FORMATS)' $(TARGETS)

# The container image, in dist/. docs/kubernetes.md has its variables.
image:
	deploy/image/build

VULNDB ?= https://vuln.go.dev
vulncheck:
	@if curl --silent --fail --max-time 10 --output /dev/null $(VULNDB)/index/db.json; then \
		go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 -db $(VULNDB) ./cmd/...; \
	else echo "Vulnerabilities are NOT checked: $(VULNDB) cannot be reached"; fi

# An emulated host keeps one core busy for minutes, so it starts at once, beside the rest.
test: build
	@$(MAKE) --no-print-directory -j2 -o build test-firecracker-if-able test-here

# The same, with the slow trials, 20 agents at once and a session of 500 steps.
test-full:
	STEPWIND_TEST_FULL=1 $(MAKE) test

# Packages start in the order that they are named.
SLOWEST := ./vmm/qemu ./vmm/gvisor ./cmd/stepwind ./recorder ./tui ./sdk/python
test-here: build
	@store=$$(mktemp -d); $(BIN)/stepwind doctor --store $$store | sed -n 's/^no  *qemu  */QEMU is NOT tested: /p'; rm -rf $$store
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || echo "PostgreSQL is NOT tested: it is not installed, so shared paths run on SQLite alone"
	@command -v weed >/dev/null || echo "S3 is NOT tested: SeaweedFS (weed) is not on PATH; remotes are tested only as directories"
	@command -v helm >/dev/null || echo "The chart is NOT tested: helm is not on PATH"
	@command -v claude >/dev/null && command -v codex >/dev/null || echo "Claude Code or Codex is NOT tested: it is not on PATH"
	go test -timeout 30m -skip '^TestFirecracker$$' $(TESTFLAGS) $(SLOWEST) ./...

# A real API server, etcd and SeaweedFS on loopback, with the chart's objects, and its pods as processes.
test-fleet: build
	STEPWIND_TEST_FULL=1 go test -count 1 -timeout 30m -v -run '^TestKubernetes$$' $(TESTFLAGS) ./recorder/fleet

# The race detector needs cgo, so the tests get it and the programs in bin/ stay static. The daemon
# is one of those, so the recorder is checked by the tests that run it in their own process.
PACKAGES ?= ./...
test-race: build
	CGO_ENABLED=1 go test -race -short -timeout 1h -skip '^(TestFirecracker|TestQEMU|TestVirtualMachine.*)$$' $(TESTFLAGS) $(PACKAGES)

test-firecracker: build kvmhost
	go test -timeout 30m -exec $(KVMHOST) -run '^TestFirecracker$$' $(TESTFLAGS) ./vmm/firecracker

test-firecracker-if-able: build kvmhost
	@if why=$$($(KVMHOST) -check 2>&1); then $(MAKE) --no-print-directory -o build test-firecracker; \
	else echo "Firecracker is NOT tested: $${why#kvmhost: }"; fi

kvmhost:
	go build -o $(KVMHOST) ./vmm/firecracker/internal/kvmhost

# Kills the daemon, the command line and machines at random. "make test" runs a short form.
KILLS ?= 500
SEED ?= 1
soak: build
	go test -count 1 -timeout 1h -v -run TestSoak ./recorder/internal/soak -kills $(KILLS) -seed $(SEED)

# Writes the store, the bundle and the remote that every later version must open. Never run it for a format that has been released.
fixtures:
	go test -count 1 -run TestEveryFixtureOpens ./sessions/bundle ./sessions/remote -write-fixtures

# One table of docs/performance.md, such as bench-restore.
BACKEND ?= GVisor
bench-%: build
	go test -timeout 1h -run '^$$' -bench '^Benchmark$(BACKEND)$$/^$*$$' ./recorder/bench

bench-fleet: build
	go test -timeout 1h -run '^$$' -bench . -benchtime 1x -p 1 ./recorder/fleet ./sessions/remote

# One package at a time, so that they do not disturb each other's figures.
bench: build kvmhost
	go test -p 1 -timeout 3h -run '^$$' -bench . -skip '^BenchmarkFirecracker$$' ./...
	@if why=$$($(KVMHOST) -check 2>&1); then \
		go test -timeout 1h -exec '$(KVMHOST) -with $(BIN)/stepwind' -run '^$$' -bench '^BenchmarkFirecracker$$' ./recorder/bench; \
	else echo "Firecracker is NOT measured: $${why#kvmhost: }"; fi

# Nothing is kept, so only gVisor is optimised: its signal handlers outgrow their fixed stacks otherwise.
QUICKLY := -gcflags 'all=-N -l -dwarf=false' -gcflags 'gvisor.dev/...=-dwarf=false'
cross:
	GOOS=darwin GOARCH=arm64 go build $(QUICKLY) ./...
	GOOS=linux GOARCH=arm64 go build $(QUICKLY) ./...

# Records the demo and draws the TUI's screens for the README.
pictures: build
	go test ./tui -count 1 -run '^TestPictures$$' -pictures $(CURDIR)/docs/pictures

# The linter's cache holds the paths of the files that it read, so checkouts cannot share one.
lint:
	go vet ./...
	GOLANGCI_LINT_CACHE=$(BIN)/tools/lint-cache golangci-lint run ./...
	ruff check .
	mypy

# Compares the Go API with the release's. "make test" does so for commands, routes, tools and Python names.
compat:
	.ci/compat

openapi:
	go test ./recorder/server -run TestOpenAPI -update

reference:
	go test ./cmd/stepwind -count 1 -run TestTheCommandReference -write-reference

clean:
	rm -rf $(BIN) dist
