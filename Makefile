# Each target installs what it needs first.
MATRIX ?= matrices/ipv6.yaml
SECONDS_EACH ?= 60
export PATH := $(PATH):$(HOME)/.cargo/bin

# `cargo fmt` does not see a module that a macro declares, as each workload's is.
MACRO_MODULES = $(wildcard runner/core/src/workload/*.rs guest-agent/src/workload/*.rs)

.PHONY: run build dist check test test-slow bench fuzz format schema lint format-check clippy

run:
	@scripts/setup run kern
	cargo run --profile quick --locked --bin kmatrix -- run $(MATRIX) --brief $(ARGS)

build:
	@scripts/setup run kern
	cargo build --release --locked

dist: build
	scripts/dist

# The quick one: format, clippy, and every test that needs no QEMU. Many of those wait for a child, so twice as
# many run at once as there are cores.
check: format-check clippy
	@scripts/setup kern check
	cargo test --workspace --locked --lib --bin kmatrix-agent --test cli -- \
		--quiet --test-threads=$$((2 * $$(nproc))) $(SKIP:%=--skip=%)

# A test that cannot run on this host fails. `SKIP=word` leaves out those whose names have the word.
test:
	@scripts/setup run kern test
	cargo test --workspace --locked -- $(SKIP:%=--skip=%)

# `make test-slow ONLY=word` runs those whose names have the word. `BUILDS=no` leaves out those that build kernels, and
# `BUILDS=yes` the others.
test-slow:
	@scripts/setup run kern test slow
	scripts/test-slow $(ONLY) $(SKIP:%=--skip=%)

bench:
	@scripts/setup run kern peer
	cargo bench --locked --bench bench -- $(ONLY)

fuzz:
	@scripts/setup
	scripts/fuzz "$(ONLY)" $(SECONDS_EACH)

format:
	@cargo fmt --all -- $(MACRO_MODULES)

format-check:
	@cargo fmt --all --check -- $(MACRO_MODULES)

clippy:
	@scripts/setup
	cargo clippy --workspace --all-targets --locked -- --deny warnings

# Writes matrices/schema/matrix.schema.json from the settings' types.
schema:
	@scripts/setup
	UPDATE_SCHEMA=1 cargo test --workspace --locked --lib schema_in_the_repository_is_the_generated_one

lint: format-check clippy
	@scripts/setup lint
	cargo check --workspace --locked
	shellcheck .ci/run scripts/* images/suites/* images/applications.sh
	scripts/lint-schemas
