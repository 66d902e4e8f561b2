# Each target installs what it needs first.
MATRIX ?= matrices/ipv6.yaml
SECONDS_EACH ?= 60
export PATH := $(PATH):$(HOME)/.cargo/bin

.PHONY: run build dist test test-slow bench fuzz lint

run: build
	$${CARGO_TARGET_DIR:-target}/release/kmatrix run $(MATRIX) $(ARGS)

build:
	@scripts/setup run kern
	cargo build --release --locked

dist: build
	scripts/dist

# A test that cannot run on this host fails. `SKIP=word` leaves out those whose names have the word.
test:
	@scripts/setup run kern test
	cargo test --workspace --locked -- $(SKIP:%=--skip=%)

# `make test-slow ONLY=word` runs those whose names have the word.
test-slow:
	@scripts/setup run kern test slow
	scripts/test-slow $(ONLY) $(SKIP:%=--skip=%)

bench:
	@scripts/setup run kern peer
	cargo bench --locked --bench bench -- $(ONLY)

fuzz:
	@scripts/setup
	scripts/fuzz "$(ONLY)" $(SECONDS_EACH)

lint:
	@scripts/setup lint
	cargo fmt --all --check
	cargo check --workspace --locked
	cargo clippy --workspace --all-targets --locked -- --deny warnings
	shellcheck .ci/run scripts/*
	scripts/lint-schemas
